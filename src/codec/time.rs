//! Time and MicroTime: seconds and nanoseconds in protobuf, RFC 3339 in JSON.

use jiff::civil::DateTime;
use jiff::{SignedDuration, fmt::temporal::Pieces};

use super::error::Fault;
use super::schema::Type;
use super::wire::{self, VARINT};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
/// Go's zero time, the first of January of the year 1.
const ZERO: SignedDuration = SignedDuration::from_secs(-62_135_596_800);
/// The years 0 to 9999, which are all that RFC 3339 can write.
const RANGE: std::ops::Range<i64> = -62_167_219_200..253_402_300_800;

/// A time since the epoch, at the precision of `ty`. `None` is the zero time.
pub fn read(ty: Type, payload: &[u8]) -> Result<Option<SignedDuration>, Fault> {
    let [seconds, nanos] = wire::leading(payload, [VARINT; 2])?.map(wire::number);
    let nanos = if ty == Type::MicroTime {
        nanos as i32 / 1000 * 1000
    } else {
        0
    };
    let seconds = seconds
        .cast_signed()
        .saturating_add(nanos.div_euclid(1_000_000_000).into());
    if !RANGE.contains(&seconds) {
        return Err(Fault::new("the time is outside the years 0 to 9999"));
    }
    let time = SignedDuration::new(seconds, nanos.rem_euclid(1_000_000_000));
    Ok((!payload.is_empty() && time != ZERO).then_some(time))
}

/// Whether [`read`] succeeds.
#[inline]
pub fn check(ty: Type, payload: &[u8]) -> Result<(), Fault> {
    match wire::leading(payload, [VARINT; 2])? {
        // Five bytes count no further than the year 3058.
        [seconds, _] if seconds.len() <= 5 => Ok(()),
        _ => read(ty, payload).map(drop),
    }
}

pub fn write_json(ty: Type, payload: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    let Some(time) = read(ty, payload)? else {
        out.extend_from_slice(b"null");
        return Ok(());
    };
    let time = EPOCH.checked_add(time).map_err(Fault::new)?;
    let mut text = *b"\"0000-00-00T00:00:00.000000";
    let mut digits = |place: std::ops::Range<usize>, mut value: i32| {
        for digit in text[place].iter_mut().rev() {
            *digit += (value % 10) as u8;
            value /= 10;
        }
    };
    digits(1..5, time.year().into());
    digits(6..8, time.month().into());
    digits(9..11, time.day().into());
    digits(12..14, time.hour().into());
    digits(15..17, time.minute().into());
    digits(18..20, time.second().into());
    digits(21..27, time.subsec_nanosecond() / 1000);
    out.extend_from_slice(if ty == Type::MicroTime {
        &text
    } else {
        &text[..20]
    });
    out.extend_from_slice(b"Z\"");
    Ok(())
}

/// Appends the payload for an RFC 3339 time.
pub fn write_protobuf(ty: Type, text: &str, out: &mut Vec<u8>) -> Result<(), Fault> {
    let bad = || Fault::new(format_args!("{text:?} is not an RFC 3339 time"));
    let pieces = Pieces::parse(text).map_err(|_| bad())?;
    let (clock, offset) = pieces
        .time()
        .zip(pieces.to_numeric_offset())
        .ok_or_else(bad)?;
    let whole = clock
        .with()
        .subsec_nanosecond(0)
        .build()
        .map_err(Fault::new)?;
    let local = pieces.date().to_datetime(whole).duration_since(EPOCH);
    let seconds = local.as_secs() - i64::from(offset.seconds());
    let nanos = if ty == Type::MicroTime {
        clock.subsec_nanosecond() / 1000 * 1000
    } else {
        0
    };
    if SignedDuration::new(seconds, nanos) != ZERO {
        wire::put_number(1, seconds, out);
        wire::put_number(2, nanos.into(), out);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_passes_the_times_that_can_be_read() {
        let edges = [RANGE.start, 0, 1 << 35, RANGE.end, 1 << 42, i64::MAX];
        for seconds in edges.into_iter().flat_map(|edge| [edge - 1, edge]) {
            for nanos in [i32::MIN, 0, i32::MAX] {
                let mut payload = Vec::new();
                wire::put_number(1, seconds, &mut payload);
                wire::put_number(2, nanos.into(), &mut payload);
                for ty in [Type::Time, Type::MicroTime] {
                    let is_read = read(ty, &payload).is_ok();
                    assert_eq!(check(ty, &payload).is_ok(), is_read, "{seconds} {nanos}");
                }
            }
        }
    }
}
