//! The tokens that kube-apiserver issues to service accounts, verified by its own rules.
//!
//! A token's signature, issuer and audience are checked once. Its times, and the objects that it is
//! bound to, are checked for each request.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::keys::Keys;
use super::objects::{Bounded, Folder, Parsed};
use crate::access::cache::{Digest, digest};
use crate::access::identity::{CREDENTIAL_ID, User, UserInfo};
use crate::api::status::Status;
use crate::api::{go, rbac};
use crate::catalog::{Catalog, Emptiness};
use crate::store::{self, Entry, Key, Query, Shape, Term, Trace, Want};
use crate::tls::{self, Reloading};

/// How long a token outlives its times, and the deletionTimestamp of an object that it is bound to.
const LEEWAY: SignedDuration = SignedDuration::from_secs(60);
const KEY_FILE_PERIOD: Duration = Duration::from_secs(1);
const TOKENS_BUDGET: usize = 8 << 20;
const OBJECTS_BUDGET: usize = 2 << 20;

/// The resources that a token can be bound to. A [`Bond`] holds a place in this list.
const RESOURCES: [&str; 4] = ["serviceaccounts", "secrets", "pods", "nodes"];

/// kube-apiserver, as the issuer of tokens.
pub struct Issuer {
    names: Vec<String>,
    audiences: Vec<String>,
    files: Reloading<KeySet>,
    current: ArcSwap<KeySet>,
}

/// Keys, and the tokens that they have signed, which are forgotten when the keys change.
struct KeySet {
    keys: Keys,
    tokens: Bounded<Digest, Arc<Token>>,
}

#[derive(Deserialize)]
struct Claims {
    iss: String,
    /// It names nobody: the user comes from `private`.
    #[serde(rename = "sub")]
    _subject: Option<String>,
    /// It may be absent, but not null.
    #[serde(default)]
    aud: Audience,
    exp: Option<i64>,
    nbf: Option<i64>,
    iat: Option<i64>,
    #[serde(default)]
    jti: String,
    #[serde(rename = "kubernetes.io")]
    private: Private,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Audience {
    One(String),
    Many(Vec<String>),
}

impl Default for Audience {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

/// An unknown member may bind the token to something more, as later releases' do.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Private {
    namespace: String,
    serviceaccount: Reference,
    secret: Option<Reference>,
    pod: Option<Reference>,
    node: Option<Reference>,
    #[serde(rename = "warnafter")]
    _warn_after: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Reference {
    name: String,
    uid: String,
}

/// What a token with a good signature, issuer and audience says.
struct Token {
    user: Arc<User>,
    /// In seconds since the epoch.
    not_before: Option<i64>,
    expiry: Option<i64>,
    bonds: Vec<Bond>,
}

/// An object that must exist.
struct Bond {
    resource: usize,
    namespace: String,
    object: Reference,
}

impl Issuer {
    /// With no `audiences`, they are the issuer's `names`, as in kube-apiserver.
    pub fn new(
        key_files: Vec<PathBuf>,
        names: Vec<String>,
        audiences: Vec<String>,
    ) -> Result<Self, tls::Error> {
        let watched = key_files.clone();
        let read = move || {
            let (keys, tokens) = (Keys::read(&key_files)?, Bounded::new(TOKENS_BUDGET));
            Ok(KeySet { keys, tokens })
        };
        let files = Reloading::new(move || watched.clone(), read)?;
        Ok(Self {
            audiences: match audiences.is_empty() {
                true => names.clone(),
                false => audiences,
            },
            names,
            current: ArcSwap::new(files.config()),
            files,
        })
    }

    /// Never ends. It spares requests the look at the files.
    pub(super) async fn follow_key_files(&self) {
        loop {
            tokio::time::sleep(KEY_FILE_PERIOD).await;
            self.current.store(self.files.config());
        }
    }

    /// `None` for any other token, which another key or another authenticator may still accept.
    fn open(&self, token: &[u8]) -> Option<Arc<Token>> {
        let current = self.current.load();
        current.tokens.get_or(digest(token), || {
            let claims: Claims = serde_json::from_slice(&current.keys.open(token)?).ok()?;
            let audiences = match &claims.aud {
                Audience::One(one) => std::slice::from_ref(one),
                Audience::Many(many) if !many.is_empty() => many,
                _ => &self.audiences,
            };
            let is_for_us = audiences.iter().any(|it| self.audiences.contains(it));
            (is_for_us && self.names.contains(&claims.iss)).then(|| {
                let token = Token::new(claims);
                let size = 2 * token.user.size;
                (Arc::new(token), size)
            })
        })
    }
}

impl Token {
    fn new(claims: Claims) -> Self {
        let user = User::new(user_info(&claims));
        let private = claims.private;
        // A pod's token names its node, but is not bound to it.
        let node = private.node.filter(|_| private.pod.is_none());
        let objects = [
            Some(private.serviceaccount),
            private.secret,
            private.pod,
            node,
        ];
        let bonds = objects
            .into_iter()
            .enumerate()
            .filter_map(|(resource, object)| {
                let namespace = match RESOURCES[resource] {
                    "nodes" => String::new(),
                    _ => private.namespace.clone(),
                };
                Some(Bond {
                    resource,
                    namespace,
                    object: object?,
                })
            });
        Self {
            user,
            not_before: claims.nbf.max(claims.iat),
            expiry: claims.exp,
            bonds: bonds.collect(),
        }
    }

    fn is_timely(&self, now: SignedDuration) -> bool {
        let (start, end) = (self.not_before, self.expiry);
        start.is_none_or(|start| SignedDuration::from_secs(start) <= now + LEEWAY)
            && end.is_none_or(|end| SignedDuration::from_secs(end) >= now - LEEWAY)
    }
}

/// As a TokenReview gives it.
fn user_info(Claims { private, jti, .. }: &Claims) -> UserInfo {
    let mut extra = BTreeMap::new();
    let mut add = |key: &str, value: &str| {
        let key = format!("authentication.kubernetes.io/{key}");
        extra.insert(key, vec![value.to_owned()]);
    };
    let is_whole = |pod: &&Reference| !pod.name.is_empty() && !pod.uid.is_empty();
    if let Some(pod) = private.pod.as_ref().filter(is_whole) {
        add("pod-name", &pod.name);
        add("pod-uid", &pod.uid);
    }
    if let Some(node) = private.node.as_ref().filter(|node| !node.name.is_empty()) {
        add("node-name", &node.name);
        if !node.uid.is_empty() {
            add("node-uid", &node.uid);
        }
    }
    if !jti.is_empty() {
        extra.insert(CREDENTIAL_ID.to_owned(), vec![format!("JTI={jti}")]);
    }
    let (namespace, account) = (&private.namespace, &private.serviceaccount);
    UserInfo {
        username: rbac::account_username(namespace, &account.name),
        uid: account.uid.clone(),
        groups: vec![
            "system:serviceaccounts".to_owned(),
            format!("system:serviceaccounts:{namespace}"),
        ],
        extra,
    }
}

pub enum Validity {
    Valid(Arc<User>),
    /// It was issued to this user, but it is out of date or its object is gone.
    Invalid(Arc<User>),
    Unknown,
}

#[derive(Deserialize)]
struct Stored {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    uid: String,
    deletion_timestamp: Option<String>,
}

pub struct Tokens {
    issuer: Arc<Issuer>,
    catalog: Arc<Catalog>,
    /// One for each of [`RESOURCES`] that the mirror holds.
    folders: [Option<Folder>; 4],
    objects: Parsed<Stored>,
    max_staleness: Duration,
}

impl Tokens {
    pub fn new(issuer: Arc<Issuer>, catalog: &Arc<Catalog>, max_staleness: Duration) -> Self {
        Self {
            issuer,
            catalog: catalog.clone(),
            folders: RESOURCES.map(|plural| Folder::new(catalog, "", plural)),
            objects: Parsed::new(OBJECTS_BUDGET, |_| 128),
            max_staleness,
        }
    }

    /// The stores that its answers come from.
    pub fn stores(&self) -> impl Iterator<Item = &Arc<store::Store>> {
        self.folders.iter().flatten().map(|folder| &folder.store)
    }

    /// Fails if the mirror lacks an object, and etcd cannot say whether it is only new.
    pub async fn verify(&self, token: &[u8]) -> Result<Validity, Status> {
        let Some(token) = self.issuer.open(token) else {
            return Ok(Validity::Unknown);
        };
        let (user, now) = (token.user.clone(), Timestamp::now().as_duration());
        if !token.is_timely(now) {
            return Ok(Validity::Invalid(user));
        }
        let mut is_known = true;
        for bond in &token.bonds {
            let Some(folder) = &self.folders[bond.resource] else {
                is_known = false;
                continue;
            };
            let key = folder.key(&bond.namespace, &bond.object.name);
            let state = folder.store.fresh_view(self.max_staleness).ok();
            let mut holds = state.and_then(|it| self.holds(bond, it.snapshot().get(&key), now));
            if holds == Some(false) {
                // Boxed, so that the futures of all requests need not have room for it.
                let latest = Box::pin(latest(folder, &key)).await.map_err(|error| {
                    Status::unavailable(format!("cannot tell who is calling: {error}"))
                })?;
                holds = self.holds(bond, latest.as_ref(), now);
                if latest.is_none() && Box::pin(self.is_kept_elsewhere(bond)).await {
                    holds = None;
                }
            }
            match holds {
                Some(true) => {}
                Some(false) => return Ok(Validity::Invalid(user)),
                None => is_known = false,
            }
        }
        Ok(match is_known {
            true => Validity::Valid(user),
            false => Validity::Unknown,
        })
    }

    /// Whether kube-apiserver has the bond's resource in an etcd that is not mirrored.
    async fn is_kept_elsewhere(&self, bond: &Bond) -> bool {
        let (catalog, plural) = (&self.catalog, RESOURCES[bond.resource]);
        let Ok(Some(served)) = catalog.resolve("", "v1", plural).await else {
            return false;
        };
        matches!(catalog.emptiness(&served).await, Emptiness::Wrong(_))
    }

    /// Whether `entry` is the bond's object, and still counts. `None` if it cannot be read.
    fn holds(&self, bond: &Bond, entry: Option<&Arc<Entry>>, now: SignedDuration) -> Option<bool> {
        let Some(entry) = entry else {
            return Some(false);
        };
        // Fields that are unknown here do not change what its uid means.
        if entry.has(Term::UNREADABLE) && !entry.has(Term::PARTLY_READABLE) {
            return None;
        }
        let metadata = &self.objects.get(entry)?.metadata;
        let is_deleted = match &metadata.deletion_timestamp {
            Some(text) => go::parse_time(text)? < now - LEEWAY,
            None => false,
        };
        Some(metadata.uid == bond.object.uid && !is_deleted)
    }
}

/// A pod may use its token before the mirror has seen the pod.
async fn latest(folder: &Folder, key: &Key) -> Result<Option<Arc<Entry>>, store::Error> {
    let query = Query::new(Want::Latest, Shape::Get);
    let source = folder.store.read(query, &mut Trace::default()).await?;
    source.get(key).await
}
