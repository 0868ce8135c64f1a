//! The forms in which an object can be rendered.

/// The encoding of a reply. YAML is made from JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Format {
    Json,
    Protobuf,
}

/// Everything that decides an item's bytes, apart from the object and its resource.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Form {
    pub format: Format,
    pub view: View,
    /// Whether `metadata.managedFields` is kept.
    pub managed_fields: bool,
}

/// What a reply shows of each object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum View {
    Objects,
    Metadata(MetaVersion),
    /// Only ever JSON.
    Table(MetaVersion, Include),
}

/// The version of the group meta.k8s.io.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum MetaVersion {
    V1,
    V1Beta1,
}

/// What a table's row holds beside its cells.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Include {
    None,
    Metadata,
    Object,
}

impl Form {
    /// Whole objects.
    pub const fn plain(format: Format) -> Self {
        Self {
            format,
            view: View::Objects,
            managed_fields: true,
        }
    }
}

impl From<Format> for Form {
    fn from(format: Format) -> Self {
        Self::plain(format)
    }
}

impl MetaVersion {
    pub fn api_version(self) -> &'static str {
        match self {
            Self::V1 => "meta.k8s.io/v1",
            Self::V1Beta1 => "meta.k8s.io/v1beta1",
        }
    }
}
