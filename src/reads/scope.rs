//! From a resource, a namespace and selectors to the keys that may match, and the test for each.

use std::sync::Arc;

use super::{ReadError, Reads, Room};
use crate::api::fields::PathTerm;
use crate::api::options::Selection;
use crate::api::path::validate_segment;
use crate::api::shard::ShardKey;
use crate::api::status::Status;
use crate::catalog::{Served, label_term, node_term, stored_value, summary};
use crate::codec::{self, DecodeError, Object, PathFilter};
use crate::fairness::Permit;
use crate::store::{Entry, Key, KeyRange, Snapshot, Term};

/// What a request names: a resource, and perhaps a namespace and an object.
#[derive(Clone)]
pub struct Target {
    pub served: Arc<Served>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl Target {
    pub fn check_servable(&self) -> Result<(), ReadError> {
        let resource = &self.served.resource;
        let why = match &resource.needs_conversion {
            _ if self.served.excluded => "it is named in --exclude-resources",
            Some(why) => why,
            None => return Ok(()),
        };
        let (name, version) = (resource.qualified_name(), &resource.version);
        Err(ReadError::Unservable(format!(
            "watchcache cannot serve {name} {version}: {why}; ask kube-apiserver"
        )))
    }

    pub(super) fn check_readable(&self, entry: &Entry) -> Result<(), ReadError> {
        if !entry.has(Term::UNREADABLE) {
            return Ok(());
        }
        let key = entry.key.clone();
        Err(
            match codec::check(
                Some(&self.served.resource),
                &entry.value,
                self.served.nesting,
            ) {
                Err(cause) => ReadError::Undecodable { key, cause },
                Ok(checked) if checked.unknown_fields => ReadError::Unservable(format!(
                    "cannot serve the value at {key}: it has fields newer than this release of watchcache; ask kube-apiserver"
                )),
                Ok(_) => ReadError::BinaryKey(key),
            },
        )
    }

    pub fn key(&self, name: &str) -> Result<Key, Status> {
        validate_segment("Name", name)?;
        if self.served.resource.namespaced && self.namespace.is_none() {
            return Err(Status::bad_request(format!(
                "{} need a namespace",
                self.served.resource.qualified_name()
            )));
        }
        Ok(self.folder()?.join(name))
    }

    fn folder(&self) -> Result<Key, Status> {
        let Some(namespace) = &self.namespace else {
            return Ok(self.served.folder.clone());
        };
        // Any other text merely names a namespace that does not exist.
        if namespace.contains('/') {
            validate_segment("Namespace", namespace)?;
        }
        if !self.served.resource.namespaced {
            return Err(Status::bad_request(format!(
                "{} have no namespace",
                self.served.resource.qualified_name()
            )));
        }
        Ok(self.served.folder.join([namespace, "/"].concat()))
    }
}

/// What one list or watch covers.
pub(super) struct Scope {
    pub target: Target,
    /// The folder that the path names, and the one that a selector may have narrowed it to.
    named: Key,
    narrowed: Key,
    pub range: KeyRange,
    /// `/NAME`, if a selector requires one.
    ending: Option<String>,
    pub selection: Selection,
    paths: Option<Box<PathFilter>>,
    /// For the memory of compiled patterns.
    _permit: Option<Permit>,
}

/// An index term that every match has.
#[derive(Clone, Copy)]
pub(super) enum Narrowing {
    Node(Term),
    Label(Term),
}

impl Narrowing {
    pub fn term(self) -> Term {
        let (Self::Node(term) | Self::Label(term)) = self;
        term
    }
}

impl Reads {
    pub(super) fn scope(
        &self,
        target: &Target,
        selection: Selection,
        room: &Room,
    ) -> Result<Arc<Scope>, ReadError> {
        let has_patterns = selection.paths.iter().any(PathTerm::is_pattern);
        let permit = has_patterns.then(|| self.patterns.try_acquire(room.ticket()));
        let permit = permit.transpose().map_err(|_| {
            Status::too_many_requests(
                "too many lists and watches with regular expressions are open; try again shortly",
            )
        })?;
        Scope::new(target, selection, permit)
    }
}

impl Scope {
    /// A selector on the namespace or the name narrows the keys, as a path does.
    fn new(
        target: &Target,
        selection: Selection,
        permit: Option<Permit>,
    ) -> Result<Arc<Self>, ReadError> {
        target.check_servable()?;
        let named = target.folder()?;
        let mut target = target.clone();
        if target.served.resource.namespaced && target.namespace.is_none() {
            target.namespace = selection
                .fields
                .required("metadata.namespace")
                .filter(|n| is_namespace(n))
                .map(Into::into);
        }
        let narrowed = target.folder()?;
        let name = selection
            .fields
            .required("metadata.name")
            .filter(|name| !name.is_empty());
        let range = match name.and_then(|name| target.key(name).ok()) {
            Some(key) => KeyRange::single(key),
            None => KeyRange::prefix(narrowed.clone()),
        };
        let paths = match &selection.paths[..] {
            [] => None,
            terms => Some(PathFilter::new(&target.served.resource, terms)?.into()),
        };
        Ok(Arc::new(Self {
            paths,
            _permit: permit,
            ending: name.map(|name| format!("/{name}")),
            target,
            named,
            narrowed,
            range,
            selection,
        }))
    }

    /// A continue token's `start` for `key`. kube-apiserver writes it relative to the narrowed folder
    /// on a first page, and to the named one after that.
    pub fn token_start(&self, key: &Key, continued: bool) -> String {
        let folder = if continued {
            &self.named
        } else {
            &self.narrowed
        };
        String::from_utf8_lossy(key.strip_prefix(&**folder).unwrap_or_default()).into_owned()
    }

    /// What is left from a token's `start`. kube-apiserver reads both forms as the second, and so
    /// repeats or skips objects; but only the second has a slash.
    pub fn resumed_at(&self, start: &str) -> KeyRange {
        let folder = if start.contains('/') {
            &self.named
        } else {
            &self.narrowed
        };
        self.range.starting_at(folder.join(start))
    }

    pub fn narrowing(&self, snapshot: &Snapshot) -> Option<Narrowing> {
        if self.range.is_single() {
            return None;
        }
        let node = self
            .target
            .served
            .resource
            .node_field()
            .and_then(|field| self.selection.fields.required(&field.label));
        if let Some(node) = node {
            return Some(Narrowing::Node(node_term(node)));
        }
        let labels: Vec<_> = self
            .selection
            .labels
            .equalities()
            .map(|(key, value)| label_term(key, value))
            .collect();
        snapshot.rarest(&self.range, &labels).map(Narrowing::Label)
    }

    pub fn matches(&self, entry: &Entry) -> Result<bool, ReadError> {
        match (self.may_match(entry)?, &self.paths) {
            (true, Some(paths)) => paths
                .matches(stored_value(entry), entry.mod_revision.0)
                .map_err(|cause| undecodable(entry, cause)),
            (holds, _) => Ok(holds),
        }
    }

    /// As [`matches`](Self::matches), but for the paths, which any readable value can be tested for.
    pub fn may_match(&self, entry: &Entry) -> Result<bool, ReadError> {
        // RBAC may allow one name only, so an unreadable object of another must not be mentioned.
        if self
            .ending
            .as_ref()
            .is_some_and(|ending| !entry.key.ends_with(ending.as_bytes()))
        {
            return Ok(false);
        }
        self.target.check_readable(entry)?;
        self.has_own_terms(entry)
            .map_err(|cause| undecodable(entry, cause))
    }

    /// Whether the terms that Kubernetes itself has select the entry.
    fn has_own_terms(&self, entry: &Entry) -> Result<bool, DecodeError> {
        let (served, selection) = (&self.target.served, &self.selection);
        if selection.labels.is_empty() && selection.fields.is_empty() && selection.shard.is_none() {
            return Ok(true);
        }
        if served.has_summaries
            && let Some(verdict) =
                summary::matches(entry.summary(), &served.resource.fields, &self.selection)
        {
            return Ok(verdict);
        }
        let object = Object::open(Some(&served.resource), stored_value(entry))?;
        let in_shard = self.selection.shard.as_ref().is_none_or(|shard| {
            shard.contains(&match shard.key {
                ShardKey::Uid => object.uid(),
                ShardKey::Namespace => object.namespace(),
            })
        });
        Ok(in_shard
            && self.selection.labels.matches(|key| object.label(key))
            && self.selection.fields.matches(|field| object.field(field)))
    }
}

fn undecodable(entry: &Entry, cause: DecodeError) -> ReadError {
    let key = entry.key.clone();
    ReadError::Undecodable { key, cause }
}

/// A DNS label. kube-apiserver narrows by no other, and its tokens depend on that.
fn is_namespace(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && name.trim_matches('-') == name
}
