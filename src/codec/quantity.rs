//! Quantities such as `250m` and `1Gi`: how Go reads, adds, rounds and writes them.

use super::wire::{self, DELIMITED};

/// A quantity is kept in billionths, which is as fine as Kubernetes counts.
pub const UNIT: i128 = 1_000_000_000;
const MILLI: i128 = UNIT / 1000;
/// Each is a thousand times the one before.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Each is 1024 times the one before.
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Notation {
    Decimal,
    Binary,
    Exponent,
}

#[derive(Debug, Clone, Copy)]
pub struct Quantity<'a> {
    pub nanos: i128,
    notation: Notation,
    /// The text that it was read from, where Go takes that for canonical and writes it again.
    kept: Option<&'a str>,
}

impl<'a> Quantity<'a> {
    /// `None` for what is no quantity, or is beyond 10²⁹.
    pub fn read(payload: &'a [u8]) -> Option<Self> {
        Self::parse(text(payload)?)
    }

    pub fn parse(text: &'a str) -> Option<Self> {
        let digits =
            |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let (whole, rest) = digits(text.strip_prefix(['-', '+']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), digits);
        let whole = whole.trim_start_matches('0');
        let mut all = whole.bytes().chain(fraction.bytes());
        let value = all.try_fold(0_i128, |value, digit| {
            value.checked_mul(10)?.checked_add((digit - b'0').into())
        })?;
        let place = |all: &[&str]| {
            all.iter()
                .position(|each| *each == suffix)
                .map(|at| at as i32)
        };
        let (notation, tens, twos) = match (place(&DECIMAL), place(&BINARY)) {
            (Some(at), _) => (Notation::Decimal, at * 3 - 9, 0),
            (_, Some(at)) => (Notation::Binary, 0, at * 10),
            _ => (
                Notation::Exponent,
                suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into(),
                0,
            ),
        };
        let scale = tens - i32::try_from(fraction.len()).ok()?;
        let (scaled, power) = (
            value.checked_mul(1 << twos)?,
            10_i128.checked_pow((scale + 9).unsigned_abs())?,
        );
        let mut nanos = match scale >= -9 {
            true => scaled.checked_mul(power)?,
            false => scaled / power + i128::from(scaled % power != 0),
        };
        let length = (whole.len() + fraction.len()) as i32;
        let is_kept = if notation == Notation::Binary {
            nanos = nanos.min(i128::from(i64::MAX) * UNIT);
            fraction.is_empty() && length + twos * 3 / 10 <= 14 && value % 8 != 0
        } else {
            !whole.is_empty() && length <= 18 && scale >= -9 && scale % 3 == 0 && value % 1000 != 0
        };
        Some(Self {
            nanos: if text.starts_with('-') { -nanos } else { nanos },
            notation,
            kept: is_kept.then_some(text),
        })
    }

    /// The sum, in the notation of the first that is not zero.
    pub fn plus(self, other: Self) -> Self {
        Self {
            nanos: self.nanos.saturating_add(other.nanos),
            notation: if self.nanos == 0 { other } else { self }.notation,
            kept: None,
        }
    }

    pub fn payload(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let text = self.kept.map_or_else(|| self.format(), str::to_owned);
        wire::put_bytes(1, text.as_bytes(), &mut out);
        out
    }

    /// The largest suffix that leaves a whole number.
    fn format(&self) -> String {
        let reduce = |mut value: i128, base: i128, most: usize| {
            let mut steps = 0;
            while value % base == 0 && steps < most {
                (value, steps) = (value / base, steps + 1);
            }
            (value, steps)
        };
        if self.nanos == 0 {
            return "0".to_owned();
        }
        let is_whole = self.nanos % UNIT == 0;
        if self.notation == Notation::Binary && is_whole && (self.nanos / UNIT).abs() >= 1024 {
            let (value, steps) = reduce(self.nanos / UNIT, 1024, BINARY.len() - 1);
            return format!("{value}{}", BINARY[steps]);
        }
        let (value, steps) = reduce(self.nanos, 1000, usize::MAX);
        match (self.notation, steps as i32 * 3 - 9) {
            (Notation::Exponent, exponent) if exponent != 0 => format!("{value}e{exponent}"),
            _ => format!("{value}{}", DECIMAL.get(steps).unwrap_or(&"")),
        }
    }
}

fn text(payload: &[u8]) -> Option<&str> {
    let [text] = wire::leading(payload, [DELIMITED]).ok()?;
    str::from_utf8(text).ok()
}

/// Whether this is one of the usual spellings, which need no change. It spares them the parsing.
pub fn is_plain(payload: &[u8]) -> bool {
    let Ok([text]) = wire::leading(payload, [DELIMITED]) else {
        return false;
    };
    let (digits, suffix) = text.split_at(text.iter().take_while(|c| c.is_ascii_digit()).count());
    matches!(
        digits,
        [b'1'..=b'9'] | [b'1'..=b'9', _] | [b'1'..=b'9', _, _]
    ) && matches!(
        suffix,
        b"" | b"m" | b"k" | b"M" | b"G" | b"Ki" | b"Mi" | b"Gi" | b"Ti"
    )
}

/// The payload as Go writes it after reading it, if that differs.
pub fn canonical(payload: &[u8]) -> Option<Vec<u8>> {
    if is_plain(payload) || text(payload)?.is_empty() {
        return None;
    }
    Some(Quantity::read(payload)?.payload()).filter(|new| text(new) != text(payload))
}

/// The payload rounded away from zero to thousandths, if it is finer than that.
pub fn rounded(payload: &[u8]) -> Option<Vec<u8>> {
    if is_plain(payload) {
        return None;
    }
    let quantity = Quantity::read(payload).filter(|quantity| quantity.nanos % MILLI != 0)?;
    let rounded = Quantity {
        nanos: (quantity.nanos / MILLI + quantity.nanos.signum()).checked_mul(MILLI)?,
        kept: None,
        ..quantity
    };
    Some(rounded.payload())
}
