//! The reader against damage. Files of real etcds are read in the end-to-end tests.

use super::index::Index;
use super::sample;

fn text(index: &Index, file: &Vec<u8>, revision: i64) -> String {
    let pairs = sample::contents(index, file, revision).into_iter();
    let pairs = pairs.map(|(key, value)| format!("{}={}", key.escape_ascii(), value[0] as char));
    Vec::from_iter(pairs).join(" ")
}

#[test]
fn the_sample_reads_at_each_revision() {
    let file = sample::file();
    let index = sample::check(&file).unwrap();
    assert_eq!((index.oldest, index.newest), (4, 10));
    assert_eq!(text(&index, &file, 4), "/a=1 /b=2 /c=3");
    assert_eq!(text(&index, &file, 6), "/a=4 /c=3");
    assert_eq!(text(&index, &file, 10), "/a=7 /b=6 /long=5");
    assert_eq!(index.range(b"/b", Some(b"/long"), 10).count(), 1);
    assert_eq!(index.range(b"/z", Some(b"/a"), 10).count(), 0);
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    let file = sample::file();
    for size in 0..file.len() {
        assert!(sample::check(&file[..size].to_vec()).is_none(), "{size}");
    }
}

/// bbolt has no checksum of a key or a value, so a flip within one goes unnoticed. That includes the
/// value that names the root of the bucket `key`, if it then names another sound tree.
#[test]
fn no_flipped_bit_loses_a_change() {
    let mut file = sample::file();
    let (records, mut refused) = (sample::check(&file).unwrap().records.len(), 0);
    let root = memchr::memmem::rfind(&file, b"key").unwrap() + "key".len();
    for bit in (0..file.len() * 8).filter(|bit| bit / 8 != root) {
        file[bit / 8] ^= 1 << (bit % 8);
        match Index::build(&file, file.len() as u64, &|_| {}) {
            Ok(index) => assert_eq!(index.records.len(), records, "byte {}", bit / 8),
            Err(_) => refused += 1,
        }
        file[bit / 8] ^= 1 << (bit % 8);
    }
    assert!(refused > 3000, "{refused}");
}

#[test]
fn seeded_damage_is_refused_or_leaves_a_sound_history() {
    let (whole, mut random, mut opened) = (sample::file(), fastrand::Rng::with_seed(1), 0);
    const ROUNDS: usize = 10_000;
    for _ in 0..ROUNDS {
        let mut file = whole.clone();
        for _ in 0..random.usize(1..4) {
            // Most of what matters lies near the start of a page.
            let mut place = || random.usize(..whole.len() / 512) * 512 + random.usize(..200);
            let (from, to, size) = (place(), place(), random.usize(1..64));
            match random.u8(..4) {
                0 => file[to] = random.u8(..),
                1 => file[to] = random.u8(..10),
                2 => file[to..to + size].fill(random.choice([0, 0xff]).unwrap()),
                _ => file.copy_within(from..from + size, to),
            }
        }
        sample::seal(&mut file);
        opened += usize::from(sample::check(&file).is_some());
    }
    assert!(
        (ROUNDS / 20..ROUNDS * 19 / 20).contains(&opened),
        "{opened}"
    );
}

#[test]
fn a_value_that_changes_after_the_opening_is_not_returned() {
    let mut file = sample::file();
    let index = sample::check(&file).unwrap();
    let long = index.range(b"/long", None, 10).next().unwrap();
    let place = memchr::memmem::find(&file, b"5555").unwrap();
    file[place] = b'6';
    assert!(long.read(&file, &mut Vec::new()).is_none());
}
