//! A log file that is rotated as kube-apiserver's audit log is: by size, to a name with the time.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

const STAMP: &str = "%Y-%m-%dT%H-%M-%S%.3f";
const GZIP: &str = ".gz";

#[derive(Clone)]
pub struct Rotation {
    pub path: PathBuf,
    pub max_bytes: u64,
    /// Of the rotated files. `None` is no limit.
    pub max_age: Option<Duration>,
    pub max_backups: Option<usize>,
    pub compress: bool,
}

/// Takes whole lines, and leaves only whole lines in each file. A pipe or a device is never rotated.
pub struct RotatingFile {
    rotation: Rotation,
    /// `None` after a rotation, until the next file has been opened.
    file: Option<File>,
    is_failing: bool,
    /// Old files are compressed and removed by another thread, which writing does not wait for.
    tidy: SyncSender<()>,
}

impl RotatingFile {
    pub fn open(rotation: Rotation) -> io::Result<Self> {
        let file = Some(rotation.open()?);
        let (tidy, asked) = sync_channel(1);
        let settings = rotation.clone();
        let tidier = move || {
            for () in [()].into_iter().chain(asked) {
                if let Err(error) = settings.tidy(Timestamp::now()) {
                    tracing::warn!(%error, "cannot compress or remove old audit logs");
                }
            }
        };
        let thread = std::thread::Builder::new().name("audit-rotation".into());
        thread.spawn(tidier)?;
        Ok(Self {
            rotation,
            file,
            is_failing: false,
            tidy,
        })
    }

    fn append(&mut self, lines: &[u8]) -> io::Result<usize> {
        loop {
            let file = match &mut self.file {
                Some(file) => file,
                None => self.file.insert(self.rotation.open()?),
            };
            // Asked each time, since another program may have emptied the file.
            let metadata = file.metadata()?;
            if !metadata.is_file() {
                return file.write(lines);
            }
            let size = metadata.len();
            let room = self.rotation.max_bytes.saturating_sub(size);
            let fitting = &lines[..room.min(lines.len() as u64) as usize];
            let end = match memchr::memrchr(b'\n', fitting) {
                Some(last) => last + 1,
                None if size == 0 => memchr::memchr(b'\n', lines).map_or(lines.len(), |at| at + 1),
                None => {
                    self.rotate()?;
                    continue;
                }
            };
            return match file.write_all(&lines[..end]) {
                Ok(()) => Ok(end),
                // Half a line would spoil the next one too.
                Err(error) => file.set_len(size).and(Err(error)),
            };
        }
    }

    fn rotate(&mut self) -> io::Result<()> {
        let mut time = Timestamp::now();
        while self.rotation.backup(time).exists() {
            std::thread::sleep(Duration::from_millis(1));
            time = Timestamp::now();
        }
        match fs::rename(&self.rotation.path, self.rotation.backup(time)) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => self.file = None,
        }
        // If this fails, a request is waiting already.
        let _ = self.tidy.try_send(());
        Ok(())
    }
}

impl Write for RotatingFile {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let written = self.append(lines);
        if let (Err(error), false) = (&written, self.is_failing) {
            tracing::error!(%error, "cannot write the audit log, so events are lost");
        }
        self.is_failing = written.is_err();
        written
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Rotation {
    fn folder(&self) -> &Path {
        let parent = self.path.parent();
        let parent = parent.filter(|parent| !parent.as_os_str().is_empty());
        parent.unwrap_or(Path::new("."))
    }

    /// For reading too, so that a pipe with no reader does not block it.
    fn open(&self) -> io::Result<File> {
        let mut folders = DirBuilder::new();
        folders.recursive(true).mode(0o700).create(self.folder())?;
        let mut options = OpenOptions::new();
        options.read(true).append(true).create(true).mode(0o600);
        options.open(&self.path)
    }

    /// What comes before and after the time in a backup's name: `audit-` and `.log`.
    fn affixes(&self) -> (String, String) {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
        (format!("{stem}-"), extension.to_owned())
    }

    fn backup(&self, time: Timestamp) -> PathBuf {
        let ((before, after), time) = (self.affixes(), time.strftime(STAMP));
        self.folder().join(format!("{before}{time}{after}"))
    }

    /// The time in the name of one of this log's backups.
    fn rotated_at(&self, name: &str) -> Option<Timestamp> {
        let (before, after) = self.affixes();
        let rest = name.strip_prefix(&before)?;
        let packed = rest.strip_suffix(&format!("{after}{GZIP}"));
        let stamp = packed.or(rest.strip_suffix(&after))?;
        let time = DateTime::strptime(STAMP, stamp).ok()?;
        TimeZone::UTC.to_timestamp(time).ok()
    }

    fn tidy(&self, now: Timestamp) -> io::Result<()> {
        if self.max_age.is_none() && self.max_backups.is_none() && !self.compress {
            return Ok(());
        }
        let mut times = Vec::new();
        for entry in fs::read_dir(self.folder())? {
            times.extend(self.rotated_at(&entry?.file_name().to_string_lossy()));
        }
        times.sort_by(|a, b| b.cmp(a));
        times.dedup();
        let oldest = self.max_age.and_then(|age| now.checked_sub(age).ok());
        // Removing comes first, since it makes the room that compressing needs.
        let is_kept = |(index, time): &(usize, &Timestamp)| {
            self.max_backups.is_none_or(|most| *index < most) && Some(**time) >= oldest
        };
        let kept = times.iter().enumerate().take_while(is_kept).count();
        for plain in times[kept..].iter().map(|time| self.backup(*time)) {
            for path in [packed(&plain), plain].iter().filter(|path| path.exists()) {
                fs::remove_file(path)?;
            }
        }
        let plain = times[..kept].iter().map(|time| self.backup(*time));
        plain
            .filter(|plain| self.compress && plain.exists())
            .try_for_each(|plain| compress(&plain))
    }
}

fn packed(plain: &Path) -> PathBuf {
    let mut name = plain.as_os_str().to_owned();
    name.push(GZIP);
    name.into()
}

/// The plain file goes last, so an attempt that was cut short is made again.
fn compress(plain: &Path) -> io::Result<()> {
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(true).mode(0o600);
    let mut encoder = GzEncoder::new(options.open(packed(plain))?, Compression::default());
    io::copy(&mut File::open(plain)?, &mut encoder)?;
    encoder.finish()?.sync_all()?;
    fs::remove_file(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rotation(folder: &Path) -> Rotation {
        Rotation {
            path: folder.join("audit.log"),
            max_bytes: 10,
            max_age: None,
            max_backups: None,
            compress: false,
        }
    }

    fn names(folder: &Path) -> Vec<String> {
        let entries = fs::read_dir(folder).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    #[test]
    fn files_end_between_lines_and_lose_none() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("audit.log"), "old\n").unwrap();
        let mut file = RotatingFile::open(rotation(folder.path())).unwrap();
        file.write_all(b"first\nsecond\nlonger than a file\na\nb\n")
            .unwrap();
        let read = |name: &String| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!(
            Vec::from_iter(names(folder.path()).iter().map(read)),
            ["old\nfirst\n", "second\n", "longer than a file\n", "a\nb\n"]
        );
    }

    #[test]
    fn only_this_logs_backups_are_removed_by_age_or_count() {
        let folder = tempfile::tempdir().unwrap();
        let all = [
            "audit-2026-01-01T00-00-00.000.log.gz",
            "audit-2026-01-08T00-00-00.000.log",
            "audit-2026-01-09T00-00-00.500.log",
            "audit-notes.log",
            "audit.log",
            "other-2026-01-01T00-00-00.000.log",
        ];
        for name in all {
            fs::write(folder.path().join(name), "").unwrap();
        }
        let (mut rotation, now) = (rotation(folder.path()), "2026-01-10T00:00:00Z");
        rotation.max_age = Some(Duration::from_secs(7 * 24 * 3600));
        rotation.tidy(now.parse().unwrap()).unwrap();
        assert_eq!(names(folder.path()), all[1..]);
        rotation.max_backups = Some(1);
        rotation.tidy(now.parse().unwrap()).unwrap();
        assert_eq!(names(folder.path()), all[2..]);
    }
}
