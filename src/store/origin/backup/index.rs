//! etcd's layout within bbolt, the same from 3.4 to 3.6, and where each version of each key lies.
//!
//! The bucket `key` maps a revision to an `mvccpb.KeyValue`. The revision is 8 bytes, `_`, 8 bytes
//! for the change's place within it, and a `t` if it is a delete. The bucket `meta` says how far
//! that has been compacted.

use std::collections::HashMap;

use prost::encoding::decode_varint;
use xxhash_rust::xxh3::xxh3_64;

use super::bolt::{Database, Error, Item, ReadAt};

/// A compaction that was under way has already removed some of what lies before its revision.
const COMPACTIONS: [&[u8]; 2] = [b"finishedCompactRev", b"scheduledCompactRev"];

/// Every put and delete in a file, without the values. It has no gap from `oldest` to `newest`.
pub struct Index {
    pub oldest: i64,
    pub newest: i64,
    /// In the order of their revisions.
    pub records: Vec<Record>,
    /// Sorted, each with the positions of its records.
    keys: Vec<(Box<[u8]>, Vec<u32>)>,
}

/// One put or delete.
#[derive(Clone, Copy)]
pub struct Record {
    pub revision: i64,
    pub is_delete: bool,
    pub size: u32,
    offset: u64,
    checksum: u32,
    /// The position of the put that it replaces, or its own.
    previous: u32,
}

/// An `mvccpb.KeyValue`. That of a delete has only its key.
#[derive(Default)]
pub struct Stored<'a> {
    pub key: &'a [u8],
    pub create_revision: i64,
    pub mod_revision: i64,
    pub version: i64,
    pub value: &'a [u8],
    pub lease: i64,
}

impl<'a> Stored<'a> {
    /// It copies nothing, and takes a field that it does not know for damage.
    fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        let mut stored = Self::default();
        while let Some(tag) = bytes.split_off_first() {
            let number = decode_varint(&mut bytes).ok()?;
            match (tag >> 3, tag & 7) {
                (1, 2) => stored.key = bytes.split_off(..number as usize)?,
                (2, 0) => stored.create_revision = number as i64,
                (3, 0) => stored.mod_revision = number as i64,
                (4, 0) => stored.version = number as i64,
                (5, 2) => stored.value = bytes.split_off(..number as usize)?,
                (6, 0) => stored.lease = number as i64,
                _ => return None,
            }
        }
        Some(stored)
    }
}

impl Record {
    /// `None` if the file no longer has there what it had when it was indexed.
    pub fn read<'a>(&self, file: &dyn ReadAt, buffer: &'a mut Vec<u8>) -> Option<Stored<'a>> {
        buffer.resize(self.size as usize, 0);
        file.fill(buffer, self.offset).ok()?;
        Stored::parse(buffer).filter(|_| xxh3_64(buffer) as u32 == self.checksum)
    }
}

/// The revision, and whether it marks a delete.
fn revision(bytes: &[u8]) -> Option<(i64, bool)> {
    let (main, rest) = bytes.split_first_chunk()?;
    let is_delete = match rest.strip_prefix(b"_")?.get(8..)? {
        [] => false,
        b"t" => true,
        _ => return None,
    };
    Some((i64::from_be_bytes(*main), is_delete)).filter(|(main, _)| *main >= 0)
}

impl Index {
    /// Reads the whole tree, and tells `progress` how many bytes of values it has passed.
    pub fn build(file: &dyn ReadAt, size: u64, progress: &dyn Fn(u64)) -> Result<Self, Error> {
        let database = Database::open(file, size)?;
        let bucket = |name: &str| database.bucket(name)?.ok_or(Error::Foreign);
        let (keys, mut oldest) = (bucket("key")?, 1);
        database.walk(&bucket("meta")?, &mut |item| {
            if COMPACTIONS.contains(&item.key) {
                let damaged = || Error::Corrupt("its compacted revision is damaged".into());
                oldest = oldest.max(revision(item.value).ok_or_else(damaged)?.0);
            }
            Ok(())
        })?;
        let mut index = Self {
            oldest,
            newest: oldest,
            records: Vec::new(),
            keys: Vec::new(),
        };
        let (mut versions, mut passed) = (HashMap::new(), 0);
        database.walk(&keys, &mut |item| {
            passed += item.value.len() as u64;
            progress(passed);
            index.add(&item, &mut versions).map_err(|what| {
                Error::Corrupt(format!("the change at byte {} {what}", item.offset))
            })
        })?;
        index.records.shrink_to_fit();
        index.keys.extend(versions);
        index.keys.sort_unstable();
        Ok(index)
    }

    fn add(
        &mut self,
        item: &Item,
        versions: &mut HashMap<Box<[u8]>, Vec<u32>>,
    ) -> Result<(), &'static str> {
        let (revision, is_delete) = revision(item.key).ok_or("has no revision")?;
        if revision - 1 > self.newest {
            return Err("follows a gap in the revisions");
        }
        self.newest = self.newest.max(revision);
        // What `etcdutl snapshot restore --bump-revision` leaves.
        if item.value.is_empty() && revision <= self.oldest {
            return Ok(());
        }
        let stored = Stored::parse(item.value).filter(|stored| {
            let is_dated = is_delete || stored.mod_revision == revision;
            is_dated && !stored.key.is_empty() && !item.is_bucket
        });
        let stored = stored.ok_or("cannot be decoded")?;
        let position = u32::try_from(self.records.len()).map_err(|_| "is one too many")?;
        let versions = versions.entry(stored.key.into()).or_default();
        let previous = versions.last().copied();
        let previous = previous.filter(|&last| !self.records[last as usize].is_delete);
        let is_create = !is_delete && stored.version == 1;
        if revision > self.oldest && is_create == previous.is_some() {
            return Err("does not follow from the one before it");
        }
        versions.push(position);
        self.records.push(Record {
            revision,
            is_delete,
            size: item.value.len() as u32,
            offset: item.offset,
            checksum: xxh3_64(item.value) as u32,
            previous: previous.unwrap_or(position),
        });
        Ok(())
    }

    /// The puts that were current at `revision`, of the keys from `start` up to `end`, in order.
    pub fn range(
        &self,
        start: &[u8],
        end: Option<&[u8]>,
        revision: i64,
    ) -> impl Iterator<Item = &Record> {
        let position = |bound: &[u8]| self.keys.partition_point(|(key, _)| **key < *bound);
        let keys = position(start)..end.map_or(self.keys.len(), position);
        let keys = self.keys.get(keys).unwrap_or_default().iter();
        keys.filter_map(move |(_, versions)| {
            let record = |position: &u32| &self.records[*position as usize];
            let known = versions.partition_point(|at| record(at).revision <= revision);
            Some(record(versions[..known].last()?)).filter(|record| !record.is_delete)
        })
    }

    /// The position of the first record after `revision`.
    pub fn after(&self, revision: i64) -> usize {
        self.records
            .partition_point(|record| record.revision <= revision)
    }

    /// The put that the record at `position` replaced.
    pub fn previous(&self, position: usize) -> Option<&Record> {
        let previous = self.records[position].previous as usize;
        (previous != position).then(|| &self.records[previous])
    }
}
