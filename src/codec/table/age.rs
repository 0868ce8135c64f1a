//! Ages and durations, in the two or three digits that kubectl shows.

use jiff::Timestamp;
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
    time(value).map_or_else(
        || "<unknown>".to_owned(),
        |time| between(time, Timestamp::now()),
    )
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
    let scale = SCALES.into_iter().find(|scale| seconds < scale.0);
    let (_, (size, unit), smaller) = scale.unwrap_or((0, (YEAR, 'y'), None));
    match smaller.map(|(small, unit)| (seconds % size / small, unit)) {
        Some((rest @ 1.., small)) => format!("{}{unit}{rest}{small}", seconds / size),
        _ => format!("{}{unit}", seconds / size),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
