//! Parsers for the values of flags. Each error says what to write instead.

use std::net::IpAddr;
use std::time::Duration;

use bytesize::ByteSize;

use crate::api::builtin::{NEWEST_MINOR, OLDEST_MINOR, Settings};
use crate::codec;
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

/// The address of `10.96.0.0/16`.
pub fn network(text: &str) -> Result<IpAddr, String> {
    let parts = text.trim().split_once('/').and_then(|(address, bits)| {
        Some((address.parse::<IpAddr>().ok()?, bits.parse::<u8>().ok()?))
    });
    let sound = parts.filter(|(address, bits)| *bits <= if address.is_ipv4() { 32 } else { 128 });
    let address = sound.map(|(address, _)| address.to_canonical());
    address.ok_or_else(|| "write a range such as 10.96.0.0/16 or fd00::/108".into())
}

/// `NAME=true` or `NAME=false`. An empty item, which kube-apiserver skips, has an empty name.
#[derive(Debug, Clone)]
pub struct Switch {
    pub name: String,
    pub on: bool,
}

impl Switch {
    fn new(name: &str, value: &str) -> Result<Self, String> {
        let on = match &*value.trim().to_lowercase() {
            "true" | "t" | "1" => true,
            "false" | "f" | "0" => false,
            _ if name.is_empty() => false,
            _ => return Err("write NAME=true or NAME=false".into()),
        };
        let name = name.to_owned();
        Ok(Self { name, on })
    }

    /// What the last mention of a name says.
    pub fn find(switches: &[Self], name: &str) -> Option<bool> {
        let last = switches.iter().rfind(|switch| switch.name == name);
        last.map(|switch| switch.on)
    }
}

/// An item of `--feature-gates`. Most of kube-apiserver's gates mean nothing here, so any name
/// will do, except a known one in the wrong case.
pub fn feature_gate(text: &str) -> Result<Switch, String> {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    let name = name.trim().trim_start_matches("kube:").trim();
    let own = Gate::ALL.iter().map(|gate| format!("{gate:?}"));
    let mut known = own.chain(Settings::gate_names());
    match known.find(|known| known != name && known.eq_ignore_ascii_case(name)) {
        Some(known) => Err(format!("no such gate; write {known}")),
        None => Switch::new(name, value),
    }
}

/// An item of `--runtime-config`, with the core group spelt `v1`.
pub fn api_switch(text: &str) -> Result<Switch, String> {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    let parts = Vec::from_iter(name.trim().split('/'));
    let (name, version) = match parts[..] {
        [""] | ["api", "legacy"] => return Switch::new("", ""),
        ["api", "all" | "ga" | "beta" | "alpha"] => (parts.join("/"), "v1".to_owned()),
        ["v1"] | ["v1", _] => (parts.join("/"), "v1".to_owned()),
        ["" | "api", "v1"] | ["" | "api", "v1", _] => (parts[1..].join("/"), "v1".to_owned()),
        [_, _] | [_, _, _] => (parts.join("/"), parts[..2].join("/")),
        _ => Default::default(),
    };
    // The reviews that webhooks get are the one registered group with no object of its own.
    let is_known = codec::is_api_version(&version) || version.starts_with("admission.k8s.io/v1");
    if !is_known || name != name.to_lowercase() {
        return Err("Kubernetes has no such version; write api/all, GROUP/VERSION or GROUP/VERSION/RESOURCE".into());
    }
    Switch::new(
        &name,
        Some(value.trim())
            .filter(|value| !value.is_empty())
            .unwrap_or("true"),
    )
}

/// The feature gates of Kubernetes that decide how the cache itself works.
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
    pub fn is_on(self, switches: &[Switch]) -> bool {
        Switch::find(switches, &format!("{self:?}")).unwrap_or(true)
    }
}
