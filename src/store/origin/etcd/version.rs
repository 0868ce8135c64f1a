//! etcd's version, and what may be trusted of it.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u32, u32, u32);

impl Version {
    /// The first release that may refuse its status to a user who is not root.
    pub const GUARDED_STATUS: Self = Self(3, 6, 0);

    /// What cannot be read counts as 0.0.0, of which nothing is trusted.
    pub fn parse(text: &str) -> Self {
        let mut parts = text.split(['.', '-', '+']).map(|part| part.parse().ok());
        let mut next = || parts.next().flatten();
        match (next(), next(), next()) {
            (Some(major), Some(minor), Some(patch)) => Self(major, minor, patch),
            _ => Self(0, 0, 0),
        }
    }

    /// Older releases may send a progress message ahead of the events that it covers.
    pub fn has_reliable_progress(self) -> bool {
        self >= Self(3, 5, 13) || (Self(3, 4, 31)..Self(3, 5, 0)).contains(&self)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_is_trusted_from_the_releases_that_fixed_it() {
        for text in ["3.4.31", "3.5.13", "3.6.0-rc.1", "4.0.0"] {
            assert!(Version::parse(text).has_reliable_progress(), "{text}");
        }
        for text in ["3.3.40", "3.4.30", "3.5.0", "3.5.12", "", "devel"] {
            assert!(!Version::parse(text).has_reliable_progress(), "{text}");
        }
    }
}
