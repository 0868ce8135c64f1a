//! An object, with what the client must know of it whatever its type.

use std::fmt;
use std::ops::Deref;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_128;

use super::{Error, ErrorKind};
use crate::proto::v1::{Item, item};

/// Names an object within its resource. Displayed as `namespace/name`, or `name`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    namespace: String,
    name: String,
}

impl Key {
    /// The namespace of a cluster-scoped object is empty.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        let (namespace, name) = (namespace.into(), name.into());
        Self { namespace, name }
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The object's name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

/// A `T`, to which it dereferences, with its key and revision.
#[derive(Debug, Clone)]
pub struct Object<T> {
    key: Key,
    revision: i64,
    /// Tells a new object from an old one of the same name.
    pub(super) uid: Option<String>,
    /// Of the JSON. A revision does not prove the content: a mirror may have been repaired, or
    /// etcd restored.
    pub(super) digest: u128,
    value: T,
}

impl<T> Object<T> {
    /// Its namespace and name.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The revision of its last change: its resourceVersion.
    pub fn revision(&self) -> i64 {
        self.revision
    }

    /// The value alone.
    pub fn into_inner(self) -> T {
        self.value
    }
}

impl<T> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

#[derive(Deserialize)]
struct Identified {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    uid: Option<String>,
}

impl<T: DeserializeOwned> Object<T> {
    pub(super) fn decode(item: Option<Item>) -> Result<Self, Error> {
        let item = item.unwrap_or_default();
        let key = Key::new(item.namespace, item.name);
        let Some(item::Object::Json(json)) = item.object else {
            return Err(Error::new(ErrorKind::Decode, "the server sent no JSON"));
        };
        let fault = |error| {
            let (key, wanted) = (key.to_string(), std::any::type_name::<T>());
            let message = format!("cannot read {key:?} as {wanted}: {error}");
            Error::new(ErrorKind::Decode, message)
        };
        let Identified { metadata } = serde_json::from_str(&json).map_err(fault)?;
        Ok(Self {
            revision: revision(&item.resource_version)?,
            uid: metadata.uid,
            digest: xxh3_128(json.as_bytes()),
            value: serde_json::from_str(&json).map_err(fault)?,
            key,
        })
    }
}

pub(super) fn revision(resource_version: &str) -> Result<i64, Error> {
    resource_version.parse().map_err(|_| {
        let message = format!("the server sent {resource_version:?} as a resourceVersion");
        Error::new(ErrorKind::Decode, message)
    })
}
