//! Reads bbolt, the B+ tree in which etcd keeps its data.
//!
//! A file is a run of pages. The first two each name the root of a transaction; the others are
//! branches and leaves, which may overflow into the pages that follow them. Numbers are little-endian.
//! Nothing in the file is trusted: a walk reads each page at most once, and checks all that it uses.

use std::hash::Hasher;
use std::io;

use fnv::FnvHasher;

pub const MAGIC: u32 = 0xED0C_DAED;
pub const VERSION: u32 = 2;
pub const BRANCH: u16 = 1;
pub const LEAF: u16 = 2;
/// The size of a page's header, of each of its elements, and of a bucket's header.
pub const HEADER: usize = 16;
const META: usize = 64;
/// A leaf has a handful of values at most if they are large, and etcd's limit for one is 1.5 MiB.
const LARGEST_NODE: u64 = 256 << 20;
const DEEPEST: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "it is not an etcd backup or database: it has no bbolt header. If it is compressed or in an archive, unpack it first"
    )]
    Format,
    #[error("it is a bbolt database, but not etcd's: it lacks the buckets `key` and `meta`")]
    Foreign,
    #[error("it has bbolt's format {0}, and only format {VERSION} is known")]
    Version(u32),
    #[error("it is cut short: it has {size} bytes of {needed}")]
    CutShort { size: u64, needed: u64 },
    #[error("it is corrupt: {0}")]
    Corrupt(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A file, or its bytes.
pub trait ReadAt {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
}

impl ReadAt for std::fs::File {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(self, buffer, offset)
    }
}

impl ReadAt for Vec<u8> {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let found = self.get(offset as usize..);
        let found = found.and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(found.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }
}

/// The last transaction of a file that is long enough to hold all of it.
pub struct Database<'a> {
    file: &'a dyn ReadAt,
    meta: Meta,
}

#[derive(Clone, Copy)]
struct Meta {
    page_size: u64,
    root: u64,
    /// How many pages are in use or free.
    pages: u64,
    transaction: u64,
}

/// A sorted map. A small one lies within its parent's leaf.
pub enum Bucket {
    Root(u64),
    Inline { node: Vec<u8>, offset: u64 },
}

pub struct Item<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    /// Where the value lies in the file.
    pub offset: u64,
    pub is_bucket: bool,
}

type Visit<'a> = dyn FnMut(Item<'_>) -> Result<(), Error> + 'a;

/// The number in `size` bytes at `at`, which the caller has found to be there.
fn number(bytes: &[u8], at: usize, size: usize) -> u64 {
    let bytes = bytes[at..at + size].iter().rev();
    bytes.fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

pub fn meta_checksum(meta: &[u8]) -> u64 {
    let mut hasher = FnvHasher::default();
    hasher.write(&meta[..META - 8]);
    hasher.finish()
}

impl Meta {
    fn read(file: &dyn ReadAt, page: u64) -> Result<Self, Error> {
        let mut meta = [0; META];
        file.fill(&mut meta, page + HEADER as u64)?;
        let (version, page_size) = (number(&meta, 4, 4) as u32, number(&meta, 8, 4));
        if page == 0 && number(&meta, 0, 4) != u64::from(MAGIC) {
            return Err(Error::Format);
        }
        // bbolt would go on with the other one, and so perhaps without the last writes.
        if number(&meta, META - 8, 8) != meta_checksum(&meta) {
            return Err(Error::Corrupt("a meta page fails its checksum".into()));
        }
        if version != VERSION {
            return Err(Error::Version(version));
        }
        if !page_size.is_power_of_two() || page_size < 512 {
            return Err(Error::Corrupt(format!("its pages have {page_size} bytes")));
        }
        Ok(Self {
            page_size,
            root: number(&meta, 16, 8),
            pages: number(&meta, 40, 8),
            transaction: number(&meta, 48, 8),
        })
    }
}

impl<'a> Database<'a> {
    pub fn open(file: &'a dyn ReadAt, size: u64) -> Result<Self, Error> {
        if size < (HEADER + META) as u64 {
            return Err(Error::Format);
        }
        let holds = |meta: Meta| match meta.pages.max(2).saturating_mul(meta.page_size) {
            needed if needed > size => Err(Error::CutShort { size, needed }),
            _ => Ok(meta),
        };
        let first = holds(Meta::read(file, 0)?)?;
        let second = holds(Meta::read(file, first.page_size)?)?;
        if first.page_size != second.page_size {
            return Err(Error::Corrupt("its meta pages disagree".into()));
        }
        let meta = std::cmp::max_by_key(first, second, |meta| meta.transaction);
        Ok(Self { file, meta })
    }

    /// A bucket at the top level.
    pub fn bucket(&self, name: &str) -> Result<Option<Bucket>, Error> {
        let mut found = None;
        self.walk(&Bucket::Root(self.meta.root), &mut |item| {
            if !item.is_bucket || item.value.len() < HEADER {
                return Err(Error::Corrupt("its list of buckets is damaged".into()));
            }
            if item.key == name.as_bytes() {
                found = Some(match number(item.value, 0, 8) {
                    0 => Bucket::Inline {
                        node: item.value[HEADER..].to_vec(),
                        offset: item.offset + HEADER as u64,
                    },
                    root => Bucket::Root(root),
                });
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// Visits every item of a bucket, in strictly rising order of keys.
    pub fn walk(&self, bucket: &Bucket, visit: &mut Visit<'_>) -> Result<(), Error> {
        let mut walk = Walk {
            database: self,
            seen: vec![false; self.meta.pages as usize],
            last_key: Vec::new(),
            visit,
        };
        match bucket {
            Bucket::Root(root) => walk.page(*root, 0),
            Bucket::Inline { node, offset } => walk.node(node, *offset, 0),
        }
    }
}

struct Walk<'a, 'v> {
    database: &'a Database<'a>,
    seen: Vec<bool>,
    /// No key is empty.
    last_key: Vec<u8>,
    visit: &'a mut Visit<'v>,
}

impl Walk<'_, '_> {
    fn page(&mut self, id: u64, depth: usize) -> Result<(), Error> {
        let Database { file, meta } = self.database;
        let corrupt = |what: &str| Error::Corrupt(format!("page {id} {what}"));
        if !(2..meta.pages).contains(&id) {
            return Err(corrupt("is named, and does not exist"));
        }
        if depth > DEEPEST {
            return Err(corrupt("lies too deep in its tree"));
        }
        let (offset, mut header) = (id * meta.page_size, [0; HEADER]);
        file.fill(&mut header, offset)?;
        if number(&header, 0, 8) != id {
            return Err(corrupt("has been overwritten"));
        }
        let pages = number(&header, 12, 4) + 1;
        let covered = self.seen.get_mut(id as usize..(id + pages) as usize);
        let covered = covered.filter(|_| pages * meta.page_size <= LARGEST_NODE);
        let covered = covered.ok_or_else(|| corrupt("is too long"))?;
        if covered.contains(&true) {
            return Err(corrupt("is used twice"));
        }
        covered.fill(true);
        let mut node = vec![0; (pages * meta.page_size) as usize];
        file.fill(&mut node, offset)?;
        self.node(&node, offset, depth)
    }

    /// bbolt packs the keys and values right behind the elements, so any other position is damage.
    fn node(&mut self, node: &[u8], offset: u64, depth: usize) -> Result<(), Error> {
        let id = offset / self.database.meta.page_size;
        let corrupt = |what: &str| Error::Corrupt(format!("page {id} {what}"));
        let header = node.get(..HEADER).ok_or_else(|| corrupt("is too short"))?;
        let (kind, count) = (number(header, 8, 2) as u16, number(header, 10, 2) as usize);
        if ![BRANCH, LEAF].contains(&kind) {
            return Err(corrupt("is neither a branch nor a leaf"));
        }
        let mut next = HEADER * (count + 1);
        // Only the root of an empty bucket has no element, and nothing follows its header.
        let is_bare = || kind == LEAF && depth == 0 && node[HEADER..].iter().all(|&b| b == 0);
        if next > node.len() || (count == 0 && !is_bare()) {
            return Err(corrupt("has a wrong count of elements"));
        }
        for element in (1..=count).map(|index| index * HEADER) {
            let field = |index: usize| number(node, element + 4 * index, 4) as usize;
            let (position, key_size, value_size) = match kind {
                BRANCH => (field(0), field(1), 0),
                _ => (field(1), field(2), field(3)),
            };
            let content = node[next..].get(..key_size + value_size);
            let content = content.filter(|_| element + position == next);
            let content = content.ok_or_else(|| corrupt("has a misplaced element"))?;
            let (key, value) = content.split_at(key_size);
            next += content.len();
            if key <= &self.last_key[..] {
                return Err(corrupt("has a key out of order"));
            }
            if kind == BRANCH {
                self.page(number(node, element + 8, 8), depth + 1)?;
                continue;
            }
            key.clone_into(&mut self.last_key);
            (self.visit)(Item {
                key,
                value,
                offset: offset + (next - value_size) as u64,
                is_bucket: field(0) & 1 == 1,
            })?;
        }
        Ok(())
    }
}
