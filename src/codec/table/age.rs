//! Ages and durations, in the two or three digits that kubectl shows.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::api::go;
use crate::codec::json;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const YEAR: i64 = 365 * DAY;

type Unit = (i64, char);

/// Below each bound: the unit, and the smaller one that follows it unless it counts zero.
const SCALES: [(i64, Unit, Option<Unit>); 8] = [
    (2 * MINUTE, (1, 's'), None),
    (10 * MINUTE, (MINUTE, 'm'), Some((1, 's'))),
    (3 * HOUR, (MINUTE, 'm'), None),
    (8 * HOUR, (HOUR, 'h'), Some((MINUTE, 'm'))),
    (2 * DAY, (HOUR, 'h'), None),
    (8 * DAY, (DAY, 'd'), Some((HOUR, 'h'))),
    (2 * YEAR, (DAY, 'd'), None),
    (8 * YEAR, (YEAR, 'y'), Some((DAY, 'd'))),
];

/// `None` for Go's zero time too.
pub fn time(value: &Value) -> Option<Timestamp> {
    let time = go::parse_time(value.as_str()?).filter(|time| *time != go::ZERO_TIME)?;
    // The last day of the year 9999 is beyond a Timestamp.
    Some(Timestamp::from_duration(time).unwrap_or(Timestamp::MAX))
}

/// The time since `value`.
pub fn age(value: &Value) -> Content {
    time(value).map_or_else(|| "<unknown>".into(), since)
}

pub fn since(start: Timestamp) -> Content {
    Content::Age(Age {
        before: Box::default(),
        start,
        after: "",
    })
}

/// What a cell shows. No cell reads the clock itself, so a row can be cached.
pub enum Content {
    Fixed(Value),
    Age(Age),
}

impl<T: Into<Value>> From<T> for Content {
    fn from(value: T) -> Self {
        Self::Fixed(value.into())
    }
}

impl Content {
    /// The same text, between two others.
    pub fn between(self, before: String, after: &'static str) -> Self {
        match self {
            Self::Age(age) => Self::Age(Age {
                before: before.into(),
                after,
                ..age
            }),
            Self::Fixed(text) => [&before, text.as_str().unwrap_or_default(), after]
                .concat()
                .into(),
        }
    }
}

/// The time since `start`, between two texts.
#[derive(Debug)]
pub struct Age {
    before: Box<str>,
    start: Timestamp,
    after: &'static str,
}

impl Age {
    fn write(&self, now: Timestamp, out: &mut Vec<u8>) {
        let text = [&*self.before, &between(self.start, now), self.after].concat();
        json::write_string(text.as_bytes(), out);
    }
}

/// The cells of a rendered row that change with the clock, and where they lie in it.
#[derive(Debug, Default)]
pub struct Ages(Vec<(Range<usize>, Age)>);

impl Ages {
    pub const ALWAYS: Range<Timestamp> = Timestamp::MIN..Timestamp::MAX;

    /// Appends a cell to the row that begins at `out[row]`.
    pub(super) fn write(&mut self, cell: Content, out: &mut Vec<u8>, row: usize) {
        match cell {
            Content::Fixed(value) => json::write_value(&value, out),
            Content::Age(age) => {
                let start = out.len() - row;
                age.write(Timestamp::now(), out);
                self.0.reserve_exact(1);
                self.0.push((start..out.len() - row, age));
            }
        }
    }

    /// Brings the row at `out[row..]`, which must be as it was rendered, up to the present. Narrows
    /// `period` to the time for which it then stays right.
    pub fn update(&self, out: &mut Vec<u8>, row: usize, period: &mut Range<Timestamp>) {
        // From the last, so that the places of the others stay true.
        for (place, age) in self.0.iter().rev() {
            let (now, mut cell) = (Timestamp::now(), Vec::new());
            age.write(now, &mut cell);
            out.splice(row + place.start..row + place.end, cell);
            *period = period.start.max(now)..period.end.min(next_change(age.start, now));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bytes that it holds on the heap.
    pub fn footprint(&self) -> usize {
        size_of_val(&*self.0)
    }
}

/// The age reads the same from `now` until then.
fn next_change(start: Timestamp, now: Timestamp) -> Timestamp {
    let seconds = now.duration_since(start).as_secs();
    let (_, unit, smaller) = scale(seconds);
    let step = smaller.unwrap_or(unit).0;
    // Seconds are rounded towards zero, so a start in the future is not worth working out.
    let next = start.checked_add(SignedDuration::from_secs((seconds / step + 1) * step));
    next.ok().filter(|_| start <= now).unwrap_or(now)
}

fn scale(seconds: i64) -> (i64, Unit, Option<Unit>) {
    let scale = SCALES.into_iter().find(|scale| seconds < scale.0);
    scale.unwrap_or((0, (YEAR, 'y'), None))
}

pub fn between(start: Timestamp, end: Timestamp) -> String {
    duration(end.duration_since(start).as_secs())
}

pub fn duration(seconds: i64) -> String {
    // A second's difference between two clocks is forgiven.
    if seconds < -1 {
        return "<invalid>".to_owned();
    }
    // Go's durations end here.
    let seconds = seconds.clamp(0, i64::MAX / 1_000_000_000);
    let (_, (size, unit), smaller) = scale(seconds);
    match smaller.map(|(small, unit)| (seconds % size / small, unit)) {
        Some((rest @ 1.., small)) => format!("{}{unit}{rest}{small}", seconds / size),
        _ => format!("{}{unit}", seconds / size),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_holds_until_its_next_change_and_no_longer() {
        let (start, tick) = (Timestamp::UNIX_EPOCH, SignedDuration::from_millis(1));
        let (mut now, mut changes) = (start + tick, 0);
        while now.as_second() < 20 * YEAR {
            let next = next_change(start, now);
            assert_eq!(between(start, now), between(start, next - tick));
            assert_ne!(between(start, now), between(start, next));
            (now, changes) = (next, changes + 1);
        }
        assert!(changes > 4000);
        assert_eq!(next_change(now, start), start);
    }

    #[test]
    fn a_row_is_brought_up_to_date_in_place() {
        let start = Timestamp::now() - SignedDuration::from_hours(30);
        let cell = |before: &str, after| Age {
            before: before.into(),
            start,
            after,
        };
        let ages = Ages(vec![(1..5, cell("2 (", " ago)")), (8..12, cell("", ""))]);
        let (mut out, mut period) = (br#",["1s",7,"2s"]"#.to_vec(), Ages::ALWAYS);
        ages.update(&mut out, 1, &mut period);
        assert_eq!(out, br#",["2 (30h ago)",7,"30h"]"#);
        assert_eq!(period.end, start + SignedDuration::from_hours(31));
    }

    #[test]
    fn the_unit_changes_where_kubectl_changes_it() {
        for (bound, before, at) in [
            (-1, "<invalid>", "0s"),
            (2 * MINUTE, "119s", "2m"),
            (10 * MINUTE, "9m59s", "10m"),
            (3 * HOUR, "179m", "3h"),
            (8 * HOUR, "7h59m", "8h"),
            (2 * DAY, "47h", "2d"),
            (8 * DAY, "7d23h", "8d"),
            (2 * YEAR, "729d", "2y"),
            (8 * YEAR, "7y364d", "8y"),
        ] {
            assert_eq!([duration(bound - 1), duration(bound)], [before, at]);
        }
    }
}
