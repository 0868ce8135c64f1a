//! The RBAC authorizer, on the mirror's roles and bindings.
//!
//! The mirror indexes each binding by its subjects, so a decision reads only the caller's own.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use super::objects::{Folder, Parsed};
use crate::access::reviews::Decision;
use crate::access::{Attributes, User};
use crate::api::rbac::{Binding, GROUP, Names, Principal, REASON_PREFIX, Role};
use crate::catalog::{Catalog, subject_term};
use crate::store::{Entry, KeyRange, Snapshot, Store, Term};

/// kube-apiserver allows this group everything, before it asks any authorizer.
const MASTERS: &str = "system:masters";
/// For parsed roles, and again for parsed bindings.
const BUDGET: usize = 8 << 20;

pub enum Verdict {
    Allowed(Grant),
    /// RBAC does not allow it. Another authorizer may.
    NotAllowed,
    /// The mirror cannot tell.
    Unknown,
}

impl Verdict {
    /// Whether a review rests on a binding or a rule that the mirror does not have.
    pub fn contradicts(&self, review: &Decision) -> bool {
        matches!(self, Self::NotAllowed)
            && review.allowed
            && review.reason.starts_with(REASON_PREFIX)
    }
}

/// Why a request is allowed.
#[derive(Clone)]
pub enum Grant {
    Masters,
    Binding {
        binding: Arc<Binding>,
        subject: usize,
        /// The ids of the binding's entry and of its role's.
        entries: [Option<NonZeroU64>; 2],
    },
}

impl Grant {
    /// As kube-apiserver words it.
    pub fn reason(&self) -> String {
        match self {
            Self::Masters => String::new(),
            Self::Binding {
                binding, subject, ..
            } => binding.reason(*subject),
        }
    }

    /// Whether both come from the same objects, which have not been written in between.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        let entries = |grant: &Self| match grant {
            Self::Masters => None,
            Self::Binding { entries, .. } => Some(*entries),
        };
        entries(self) == entries(other)
    }
}

/// A stored object cannot be read, has fields that are unknown here, or is not what its key says.
struct Unreadable;

/// Decides each request from one snapshot.
pub struct Rbac {
    cluster_role_bindings: Folder,
    cluster_roles: Folder,
    role_bindings: Folder,
    roles: Folder,
    parsed_bindings: Parsed<Binding>,
    parsed_roles: Parsed<Role>,
    max_staleness: Duration,
}

impl Rbac {
    /// `None` unless one store holds all four resources.
    pub fn new(catalog: &Catalog, max_staleness: Duration) -> Option<Self> {
        let roles = Folder::new(catalog, GROUP, "roles")?;
        let beside_roles = |plural| {
            let folder = Folder::new(catalog, GROUP, plural);
            folder.filter(|folder| Arc::ptr_eq(&folder.store, &roles.store))
        };
        Some(Self {
            cluster_role_bindings: beside_roles("clusterrolebindings")?,
            cluster_roles: beside_roles("clusterroles")?,
            role_bindings: beside_roles("rolebindings")?,
            roles,
            parsed_bindings: Parsed::new(BUDGET, |json| 2 * json),
            parsed_roles: Parsed::new(BUDGET, |json| 4 * json),
            max_staleness,
        })
    }

    pub fn store(&self) -> &Store {
        &self.roles.store
    }

    pub fn authorize(&self, user: &User, asked: &Attributes<'_>) -> Verdict {
        let Ok(state) = self.store().fresh_view(self.max_staleness) else {
            return Verdict::Unknown;
        };
        let (snapshot, groups) = (state.snapshot(), &user.info.groups);
        if groups.iter().any(|group| group == MASTERS) {
            return Verdict::Allowed(Grant::Masters);
        }
        let principals = groups.iter().map(|group| Principal::Group(group));
        let principals = std::iter::once(Principal::User(&user.info.username)).chain(principals);
        let terms = Vec::from_iter(principals.map(subject_term));
        let in_namespace = Some((&self.role_bindings, asked.namespace));
        let scopes = std::iter::once((&self.cluster_role_bindings, ""))
            .chain(in_namespace.filter(|_| !asked.namespace.is_empty()));

        let mut is_complete = true;
        for (folder, namespace) in scopes {
            let range = KeyRange::prefix(folder.key(namespace, ""));
            let own = terms.iter();
            for entry in own.flat_map(|&term| snapshot.with_term(&range, term)) {
                match self.apply(snapshot, entry, (folder, namespace), user, asked) {
                    Ok(Some(grant)) => return Verdict::Allowed(grant),
                    Ok(None) => {}
                    Err(Unreadable) => is_complete = false,
                }
            }
            let mut unreadable = snapshot.with_term(&range, Term::UNREADABLE);
            is_complete &= unreadable.next().is_none();
        }
        match is_complete {
            true => Verdict::NotAllowed,
            false => Verdict::Unknown,
        }
    }

    /// What the binding in `entry` grants of this request. It lies in `namespace` of `folder`.
    fn apply(
        &self,
        snapshot: &Snapshot,
        entry: &Entry,
        (folder, namespace): (&Folder, &str),
        user: &User,
        asked: &Attributes<'_>,
    ) -> Result<Option<Grant>, Unreadable> {
        let binding = self.parsed_bindings.get(entry).ok_or(Unreadable)?;
        check(entry, &binding.metadata, folder, namespace)?;
        let Some(subject) = binding.first_subject(&user.info.username, &user.info.groups) else {
            return Ok(None);
        };
        let (folder, namespace) = match &*binding.role_ref.kind {
            "ClusterRole" => (&self.cluster_roles, ""),
            "Role" if !namespace.is_empty() => (&self.roles, namespace),
            _ => return Ok(None),
        };
        let Some(stored) = snapshot.get(&folder.key(namespace, &binding.role_ref.name)) else {
            return Ok(None);
        };
        let role = self.parsed_roles.get(stored).ok_or(Unreadable)?;
        check(stored, &role.metadata, folder, namespace)?;
        let (mut rules, target) = (role.rules.iter(), asked.target());
        let allows = rules.any(|rule| rule.allows(asked.verb, target));
        Ok(allows.then(|| Grant::Binding {
            binding,
            subject,
            entries: [entry.id(), stored.id()],
        }))
    }
}

/// kube-apiserver's authorizer finds an object by the names in its metadata, and not by its key.
fn check(entry: &Entry, names: &Names, folder: &Folder, namespace: &str) -> Result<(), Unreadable> {
    let is_sound = !entry.has(Term::UNREADABLE)
        && names.namespace == namespace
        && folder.holds_at(&entry.key, namespace, &names.name);
    is_sound.then_some(()).ok_or(Unreadable)
}
