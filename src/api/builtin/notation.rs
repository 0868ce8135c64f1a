//! The words that the table of built-in resources is written in.

use std::ops::RangeInclusive;

use super::{Deprecation, Feature, Field, OLDEST_MINOR, Row, Version};

type Names = &'static [&'static str];

pub const fn namespaced(
    plural: &'static str,
    kind: &'static str,
    versions: &'static [Version],
) -> Row {
    Row {
        plural,
        kind,
        namespaced: true,
        versions,
        directory: plural,
        short_names: &[],
        categories: &[],
        status_since: None,
        selects_namespace: true,
        fields: &[],
        feature: None,
    }
}

pub const fn cluster(
    plural: &'static str,
    kind: &'static str,
    versions: &'static [Version],
) -> Row {
    Row {
        namespaced: false,
        ..namespaced(plural, kind, versions)
    }
}

impl Row {
    pub const fn directory(self, directory: &'static str) -> Self {
        Self { directory, ..self }
    }

    pub const fn short(self, short_names: Names) -> Self {
        Self {
            short_names,
            ..self
        }
    }

    pub const fn category(self, categories: Names) -> Self {
        Self { categories, ..self }
    }

    pub const fn needs(self, feature: Feature) -> Self {
        Self {
            feature: Some(feature),
            ..self
        }
    }

    pub const fn status(self) -> Self {
        self.status_since(OLDEST_MINOR)
    }

    pub const fn status_since(self, minor: u32) -> Self {
        Self {
            status_since: Some(minor),
            ..self
        }
    }

    /// Selectable beside `metadata.name` and `metadata.namespace`.
    pub const fn fields(self, fields: &'static [Field]) -> Self {
        Self { fields, ..self }
    }

    /// Selectable beside `metadata.name` alone.
    pub const fn name_and(self, fields: &'static [Field]) -> Self {
        Self {
            fields,
            selects_namespace: false,
            ..self
        }
    }
}

pub const fn version(name: &'static str, releases: RangeInclusive<u32>) -> Version {
    Version {
        name,
        releases,
        deprecation: None,
        stored_as: None,
    }
}

impl Version {
    pub const fn deprecated(self, since: u32, removed: u32) -> Self {
        let deprecation = Some(Deprecation {
            since,
            removed: Some(removed),
            replacement: None,
        });
        Self {
            deprecation,
            ..self
        }
    }

    pub const fn replaced(self, since: u32, removed: Option<u32>, by: &'static str) -> Self {
        let deprecation = Some(Deprecation {
            since,
            removed,
            replacement: Some(by),
        });
        Self {
            deprecation,
            ..self
        }
    }

    pub const fn stored_as(self, stored: &'static str, releases: RangeInclusive<u32>) -> Self {
        Self {
            stored_as: Some((releases, stored)),
            ..self
        }
    }
}

pub const fn text(label: &'static str) -> Field {
    Field {
        label,
        paths: None,
        missing: "",
        since: OLDEST_MINOR,
    }
}

pub const fn flag(label: &'static str) -> Field {
    Field {
        missing: "false",
        ..text(label)
    }
}

pub const fn count(label: &'static str) -> Field {
    Field {
        missing: "0",
        ..text(label)
    }
}

impl Field {
    pub const fn at(self, paths: Names) -> Self {
        Self {
            paths: Some(paths),
            ..self
        }
    }

    pub const fn since(self, since: u32) -> Self {
        Self { since, ..self }
    }
}
