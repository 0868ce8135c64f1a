//! Opens a backup read-only, and refuses one that is not whole or not at rest.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use aws_lc_rs::digest::{Context, SHA256, SHA256_OUTPUT_LEN};

use super::bolt::{self, Database, ReadAt};
use super::index::Index;

/// Pages are a multiple of this, which is how etcd too tells whether a checksum follows them.
const SECTOR: u64 = 512;
const CHECKSUM: u64 = SHA256_OUTPUT_LEN as u64;
const CHUNK: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is a folder; name a backup, or a stopped member's member/snap/db")]
    Folder,
    #[error("it is not a regular file; save it to one first")]
    Special,
    #[error("it is empty")]
    Empty,
    #[error(
        "a running etcd is using it; take a backup with `etcdctl snapshot save`, or stop that member"
    )]
    InUse,
    #[error("it is corrupt: it does not match the SHA-256 at its end")]
    Checksum,
    #[error("its last {0} bytes are not a whole SHA-256: it is cut short, or has been added to")]
    Ending(u64),
    #[error(transparent)]
    Content(#[from] bolt::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct Opened {
    pub file: File,
    pub index: Index,
    pub has_checksum: bool,
}

/// `progress` counts the bytes that are done.
pub fn open(path: &Path, progress: &AtomicU64) -> Result<Opened, Error> {
    // Opening a pipe would wait for its writer.
    match path.metadata()? {
        found if found.is_dir() => return Err(Error::Folder),
        found if !found.is_file() => return Err(Error::Special),
        found if found.len() == 0 => return Err(Error::Empty),
        _ => {}
    }
    let file = File::open(path)?;
    // Where the file system has no locks, etcd cannot run either.
    if let Err(TryLockError::WouldBlock) = file.try_lock_shared() {
        return Err(Error::InUse);
    }
    let whole = file.metadata()?.len();
    let (size, ending) = (whole - whole % SECTOR, whole % SECTOR);
    Database::open(&file, whole)?;
    let index = match ending {
        0 => Index::build(&file, size, &|bytes| progress.store(bytes, Relaxed))?,
        CHECKSUM => std::thread::scope(|scope| {
            let index = scope.spawn(|| Index::build(&file, size, &|_| {}));
            verify(&file, size, progress)?;
            let index = index.join();
            Ok::<_, Error>(index.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
        })?,
        _ => return Err(Error::Ending(ending)),
    };
    // The lock would keep the member from starting. Each later read is checked against the index.
    _ = file.unlock();
    Ok(Opened {
        file,
        index,
        has_checksum: ending == CHECKSUM,
    })
}

fn verify(file: &File, size: u64, progress: &AtomicU64) -> Result<(), Error> {
    let (mut digest, mut buffer) = (Context::new(&SHA256), vec![0; CHUNK]);
    for offset in (0..size).step_by(CHUNK) {
        let chunk = &mut buffer[..(size - offset).min(CHUNK as u64) as usize];
        file.fill(chunk, offset)?;
        digest.update(chunk);
        progress.store(offset, Relaxed);
    }
    let mut expected = [0; SHA256_OUTPUT_LEN];
    file.fill(&mut expected, size)?;
    (digest.finish().as_ref() == expected)
        .then_some(())
        .ok_or(Error::Checksum)
}
