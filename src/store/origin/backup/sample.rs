//! A small file in etcd's format, and what must hold of it however it is damaged. The unit tests
//! and the fuzz target share it.

use prost::encoding;

use super::bolt::{BRANCH, HEADER, LEAF, MAGIC, VERSION, meta_checksum};
use super::index::Index;

const PAGE: usize = 512;

/// The key, and the value or a delete, of each revision from 2 on. It is compacted at 4.
const CHANGES: [(&str, Option<&str>); 9] = [
    ("/a", Some("1")),
    ("/b", Some("2")),
    ("/c", Some("3")),
    ("/a", Some("4")),
    ("/b", None),
    ("/long", Some("5")),
    ("/b", Some("6")),
    ("/c", None),
    ("/a", Some("7")),
];

fn revision(main: i64, is_delete: bool) -> Vec<u8> {
    let mark: &[u8] = if is_delete { b"t" } else { b"" };
    [&main.to_be_bytes()[..], b"_", &[0; 8], mark].concat()
}

/// A branch's values are page numbers, and a leaf's are marked with `flags`.
fn node(id: usize, kind: u16, flags: u32, items: &[(Vec<u8>, Vec<u8>)]) -> Vec<u8> {
    let (mut elements, mut content) = (Vec::new(), Vec::<u8>::new());
    for (index, (key, value)) in items.iter().enumerate() {
        let position = ((items.len() - index) * HEADER + content.len()) as u32;
        content.extend(key);
        if kind == BRANCH {
            elements.extend([position, key.len() as u32].map(u32::to_le_bytes).concat());
            elements.extend(value);
        } else {
            let fields = [flags, position, key.len() as u32, value.len() as u32];
            elements.extend(fields.map(u32::to_le_bytes).concat());
            content.extend(value);
        }
    }
    let overflow = ((HEADER + elements.len() + content.len() - 1) / PAGE) as u32;
    let header = [
        &(id as u64).to_le_bytes()[..],
        &kind.to_le_bytes(),
        &(items.len() as u16).to_le_bytes(),
        &overflow.to_le_bytes(),
    ];
    [header.concat(), elements, content].concat()
}

fn records() -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut lives = std::collections::HashMap::new();
    let records = (2..).zip(CHANGES).map(|(main, (key, value))| {
        let mut bytes = Vec::new();
        encoding::string::encode(1, &key.to_owned(), &mut bytes);
        match value {
            Some(value) => {
                let (created, version) = lives.entry(key).or_insert((main, 0));
                *version += 1;
                for (field, number) in [(2, *created), (3, main), (4, *version)] {
                    encoding::int64::encode(field, &number, &mut bytes);
                }
                let times = if key == "/long" { PAGE } else { 1 };
                encoding::string::encode(5, &value.repeat(times), &mut bytes);
            }
            None => _ = lives.remove(key),
        }
        (revision(main, value.is_none()), bytes)
    });
    records.collect()
}

/// It has a branch, three leaves of which one overflows, and an inline bucket.
pub fn file() -> Vec<u8> {
    let mut file = vec![0; 2 * PAGE];
    let mut append = |kind, flags, items: &[_]| {
        let id = file.len() / PAGE;
        file.extend(node(id, kind, flags, items));
        file.resize(file.len().next_multiple_of(PAGE), 0);
        (id as u64).to_le_bytes().to_vec()
    };
    let leaves = Vec::from_iter(
        records()
            .chunks(3)
            .map(|items| (items[0].0.clone(), append(LEAF, 0, items))),
    );
    let keys = [append(BRANCH, 0, &leaves), vec![0; 8]].concat();
    let compacted = ["finishedCompactRev", "scheduledCompactRev"];
    let compacted = compacted.map(|name| (name.into(), revision(4, false)));
    let meta = [vec![0; HEADER], node(0, LEAF, 0, &compacted)].concat();
    let root = append(LEAF, 1, &[("key".into(), keys), ("meta".into(), meta)]);
    for page in 0..2 {
        let format = [MAGIC, VERSION, PAGE as u32, 0].map(u32::to_le_bytes);
        let state = [0, u64::MAX, (file.len() / PAGE) as u64, page as u64].map(u64::to_le_bytes);
        let meta = [format.concat(), root.clone(), state.concat()].concat();
        file[page * PAGE + HEADER..][..meta.len()].copy_from_slice(&meta);
    }
    seal(&mut file);
    file
}

/// Makes the checksums of the meta pages right, so that damage to them is met by what lies behind.
pub fn seal(file: &mut [u8]) {
    for page in file.chunks_exact_mut(PAGE).take(2) {
        let checksum = meta_checksum(&page[HEADER..]);
        page[HEADER + 56..][..8].copy_from_slice(&checksum.to_le_bytes());
    }
}

/// The keys and values of a revision.
pub fn contents(index: &Index, file: &Vec<u8>, revision: i64) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut buffer = Vec::new();
    let pairs = index.range(&[], None, revision).map(|record| {
        let stored = record.read(file, &mut buffer).expect("it was indexed");
        assert!(stored.mod_revision <= revision);
        (stored.key.to_vec(), stored.value.to_vec())
    });
    pairs.collect()
}

/// Opens `file`. If that succeeds, every revision reads, in order, and follows from the one before
/// it by the changes between.
pub fn check(file: &Vec<u8>) -> Option<Index> {
    let index = Index::build(file, file.len() as u64, &|_| {}).ok()?;
    let mut state = std::collections::BTreeMap::from_iter(contents(&index, file, index.oldest));
    let mut buffer = Vec::new();
    for before in index.oldest..index.newest {
        let changes = index.after(before)..index.after(before + 1);
        assert!(!changes.is_empty());
        for position in changes {
            let record = &index.records[position];
            let stored = record.read(file, &mut buffer).expect("it was indexed");
            let old = match record.is_delete {
                true => state.remove(stored.key),
                false => state.insert(stored.key.to_vec(), stored.value.to_vec()),
            };
            let previous = index.previous(position).map(|previous| {
                let stored = previous.read(file, &mut buffer).expect("it was indexed");
                stored.value.to_vec()
            });
            assert_eq!(previous, old);
        }
        assert_eq!(
            contents(&index, file, before + 1),
            Vec::from_iter(state.clone())
        );
    }
    Some(index)
}
