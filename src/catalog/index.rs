//! What the mirror indexes of a Kubernetes object: its labels and a pod's node as selectors see them,
//! whether it needs defaults, a binding's subjects, and its flaws.

use std::sync::Arc;

use super::layout::API_SERVICES;
use super::{Layout, Mode, Owner, summary};
use crate::api::nesting::Nesting;
use crate::api::rbac::{self, Binding, Principal};
use crate::api::resource::{Resource, SelectableField};
use crate::codec::{self, DecodeError, FieldReader, Object, StoredValue};
use crate::store::{Description, Entry, Indexer, KeyValue, Term};

pub fn label_term(key: &str, value: &str) -> Term {
    Term::of(("label", key, value))
}

pub fn node_term(node: &str) -> Term {
    Term::of(("node", node))
}

/// Of a value that some release changes as it reads it. Any other can be served as it is stored.
pub fn needs_defaults_term() -> Term {
    Term::of("needs defaults")
}

/// Of an APIService that names a service: another server answers for its group.
pub(super) fn aggregated_term() -> Term {
    Term::of("aggregated")
}

/// Of a RoleBinding or a ClusterRoleBinding that applies to `principal`.
pub fn subject_term(principal: Principal<'_>) -> Term {
    Term::of(("subject", principal))
}

/// `None` if the binding cannot be read.
fn subject_terms(value: &[u8]) -> Option<Vec<Term>> {
    let binding: Binding = serde_json::from_slice(&codec::decode(value).ok()?).ok()?;
    let mut terms = Vec::new();
    binding.for_each_principal(|principal| terms.push(subject_term(principal)));
    Some(terms)
}

/// An indexed entry's value, with what the index found out about its defaults.
pub fn stored_value(entry: &Entry) -> StoredValue<'_> {
    StoredValue {
        bytes: &entry.value,
        needs_defaults: entry.has(needs_defaults_term()),
    }
}

impl Resource {
    /// The field whose values are indexed by [`node_term`], if this resource has one.
    pub fn node_field(&self) -> Option<&SelectableField> {
        let is_pods = self.group.is_empty() && self.plural == "pods";
        self.fields
            .iter()
            .find(|field| is_pods && field.label == "spec.nodeName")
    }
}

pub struct ObjectIndexer(pub Arc<Layout>);

impl Indexer for ObjectIndexer {
    fn describe(&self, kv: &KeyValue) -> Description {
        let resource = match self.0.owner(&kv.key) {
            Some(Owner::Builtin(index)) => Some(&*self.0.resources()[index]),
            Some(Owner::Custom { .. }) => None,
            None => return Description::default(),
        };
        // A key that is not text could not be named in a continue token.
        let described = str::from_utf8(&kv.key)
            .ok()
            .and_then(|_| describe(resource, &kv.value, self.0.nesting).ok());
        let mut described = described.unwrap_or_else(|| Term::UNREADABLE.into());
        let terms = &mut described.terms;
        // Where kube-apiserver can serve the whole object, serving a part of it is no answer.
        if self.0.mode != Mode::Alone && terms.contains(&Term::PARTLY_READABLE) {
            terms.push(Term::UNREADABLE);
        }
        let is_binding = |it: &Resource| it.group == rbac::GROUP && it.kind.ends_with("Binding");
        if self.0.mode != Mode::Alone && resource.is_some_and(is_binding) {
            terms.extend(subject_terms(&kv.value).unwrap_or(vec![Term::UNREADABLE]));
        }
        described
    }
}

fn describe(
    resource: Option<&Resource>,
    value: &[u8],
    nesting: Nesting,
) -> Result<Description, DecodeError> {
    let mut terms = Vec::with_capacity(16);
    let codec::Checked {
        unknown_fields,
        needs_defaults,
    } = codec::check(resource, value, nesting)?;
    terms.extend(unknown_fields.then_some(Term::PARTLY_READABLE));
    terms.extend(needs_defaults.then(needs_defaults_term));
    // No default that differs between releases concerns a label or a node.
    let object = Object::open(
        resource,
        StoredValue {
            bytes: value,
            needs_defaults,
        },
    )?;
    let mut reader = FieldReader::new(&object);
    let node = resource.and_then(Resource::node_field);
    terms.extend(node.map(|field| node_term(&reader.get(field))));
    // A default may give a field one value in one release, and another in the next.
    let fields = resource.map(|it| if needs_defaults { &[] } else { &it.fields[..] });
    let mut summary = fields.map(|fields| summary::Writer::new(&mut reader, fields));
    object.for_each_label(|key, value| {
        terms.push(label_term(key, value));
        summary.iter_mut().for_each(|it| it.label(key, value));
    });
    if resource.is_some_and(|resource| resource.directory == API_SERVICES) {
        let service = object.field(&SelectableField::text("spec.service.name"));
        terms.extend((!service.is_empty()).then(aggregated_term));
    }
    let summary = summary.map_or_else(Box::default, summary::Writer::finish);
    Ok(Description { terms, summary })
}
