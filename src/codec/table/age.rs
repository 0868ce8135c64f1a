//! Ages and durations, in the two or three digits that kubectl shows.

use std::cell::RefCell;
use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::api::go;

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

pub fn age(value: &Value) -> String {
    time(value).map_or_else(|| "<unknown>".to_owned(), since)
}

/// The only way in which a cell may read the clock, so that [`Ages`] knows of it.
pub fn since(start: Timestamp) -> String {
    let now = Timestamp::now();
    SHOWN.with_borrow_mut(|ages| ages.narrow(now..next_change(start, now)));
    between(start, now)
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

thread_local! {
    static SHOWN: RefCell<Ages> = RefCell::default();
}

/// When the ages in some rendered rows are right.
pub struct Ages {
    pub period: Range<Timestamp>,
}

impl Default for Ages {
    fn default() -> Self {
        Self {
            period: Self::ALWAYS,
        }
    }
}

impl Ages {
    pub const ALWAYS: Range<Timestamp> = Timestamp::MIN..Timestamp::MAX;

    /// Narrows the period to that of the ages that `render` shows.
    pub fn observe<T>(&mut self, render: impl FnOnce() -> T) -> T {
        SHOWN.take();
        let rendered = render();
        self.narrow(SHOWN.take().period);
        rendered
    }

    fn narrow(&mut self, other: Range<Timestamp>) {
        self.period = self.period.start.max(other.start)..self.period.end.min(other.end);
    }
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
