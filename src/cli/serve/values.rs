//! Parsers for the values of flags. Each error says what to write instead.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;

use crate::api::builtin::{NEWEST_MINOR, OLDEST_MINOR};
use crate::reads::Budget;

/// Large enough for any use, and small enough to add to a clock or hand to a semaphore.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
const MOST: usize = 1 << 28;
/// hyper needs this much for a request's head.
const SMALLEST_HEAD: usize = 8 << 10;

pub fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text.trim()) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err("the longest is a year".into()),
        Err(_) => Err("write a number and a unit, such as 500ms, 30s or 5m".into()),
    }
}

pub fn period(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|period| !period.is_zero())
        .ok_or_else(|| "it must be longer than zero".into())
}

pub fn size(text: &str) -> Result<usize, String> {
    let bytes = text
        .trim()
        .parse::<ByteSize>()
        .ok()
        .and_then(|size| size.as_u64().try_into().ok());
    bytes
        .filter(|&bytes| bytes <= isize::MAX as usize)
        .ok_or_else(|| "write a size such as 64KiB, 256Mi or 4GB".into())
}

pub fn budget(text: &str) -> Result<Budget, String> {
    match text.trim() {
        "auto" => Ok(Budget::Auto),
        text => size(text)
            .map(Budget::Fixed)
            .map_err(|hint| hint + ", or auto"),
    }
}

pub fn head_size(text: &str) -> Result<usize, String> {
    Some(size(text)?)
        .filter(|&bytes| bytes >= SMALLEST_HEAD)
        .ok_or_else(|| "the least is 8KiB".into())
}

pub fn count(text: &str) -> Result<usize, String> {
    let count = text
        .trim()
        .parse()
        .ok()
        .filter(|count| (1..=MOST).contains(count));
    count.ok_or_else(|| format!("write a whole number from 1 to {MOST}"))
}

/// The 34 of `1.34`, `v1.34` or `1.34.3`.
pub fn minor_version(text: &str) -> Result<u32, String> {
    let minor = text
        .trim()
        .trim_start_matches('v')
        .strip_prefix("1.")
        .and_then(|rest| rest.split('.').next()?.parse().ok());
    minor
        .filter(|minor| (OLDEST_MINOR..=NEWEST_MINOR).contains(minor))
        .ok_or_else(|| format!("write a release from 1.{OLDEST_MINOR} to 1.{NEWEST_MINOR}"))
}

/// `NAME=true` or `NAME=false`.
#[derive(Debug, Clone)]
pub struct Switch<T> {
    pub name: T,
    pub on: bool,
}

impl<T: FromStr<Err: Display>> FromStr for Switch<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text
            .split_once('=')
            .and_then(|(name, on)| Some((name, on.trim().to_lowercase().parse().ok()?)));
        let (name, on) = parts.ok_or("write NAME=true or NAME=false")?;
        Ok(Self {
            name: name
                .trim()
                .parse()
                .map_err(|error: T::Err| error.to_string())?,
            on,
        })
    }
}

/// The feature gates of Kubernetes that mean something here.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    ConsistentListFromCache,
    DetectCacheInconsistency,
    ListFromCacheSnapshot,
    ResilientWatchCacheInitialization,
    WatchList,
}

impl Gate {
    const ALL: [Self; 5] = [
        Self::ConsistentListFromCache,
        Self::DetectCacheInconsistency,
        Self::ListFromCacheSnapshot,
        Self::ResilientWatchCacheInitialization,
        Self::WatchList,
    ];

    /// Every gate is on unless its last mention turns it off.
    pub fn is_on(self, switches: &[Switch<Self>]) -> bool {
        switches
            .iter()
            .rfind(|switch| switch.name == self)
            .is_none_or(|switch| switch.on)
    }
}

impl FromStr for Gate {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL
            .into_iter()
            .find(|gate| format!("{gate:?}") == name);
        found.ok_or_else(|| format!("no such gate; the gates are {:?}", Self::ALL))
    }
}
