//! From the parameters of a get, a list or a watch to what they mean.

mod conflicts;
mod query;
#[cfg(test)]
mod tests;

use super::fields::{BoundFields, FieldSelector, PathTerm};
use super::go;
use super::labels::LabelSelector;
use super::resource::Resource;
use super::shard::Shard;
use super::status::Status;
use super::token::Token;

const EXACT: &str = "Exact";
const NOT_OLDER_THAN: &str = "NotOlderThan";

/// Kubernetes' `ListOptions` as the caller gave them, unchecked.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Params {
    pub watch: bool,
    pub resource_version: String,
    pub resource_version_match: String,
    pub limit: i64,
    pub continue_token: String,
    pub label_selector: String,
    pub field_selector: String,
    pub shard_selector: String,
    pub timeout_seconds: Option<i64>,
    pub allow_watch_bookmarks: bool,
    pub send_initial_events: Option<bool>,
    pub pretty: Option<bool>,
}

/// Which state a read is to see. Revisions are positive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum At {
    /// Every write acknowledged so far: a consistent read.
    Latest,
    /// resourceVersion 0: whatever is at hand.
    Any,
    NotOlderThan(i64),
    Exact(i64),
}

/// Which objects a read wants.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Selection {
    pub labels: LabelSelector,
    pub fields: BoundFields,
    pub paths: Vec<PathTerm>,
    pub shard: Option<Shard>,
}

/// A valid list.
#[derive(Debug, Clone, PartialEq)]
pub struct ListOptions {
    pub at: At,
    /// The token's first key, relative to the listed prefix.
    pub start: Option<String>,
    pub limit: Option<usize>,
    /// At resourceVersion 0 a cache returns everything, while etcd honours the limit.
    pub cache_ignores_limit: bool,
    pub selection: Selection,
}

/// Where a watch begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WatchStart {
    /// An event for each object of this state, then the changes.
    State(At),
    /// The changes after this revision.
    After(i64),
    /// The changes after etcd's current revision.
    Now,
    /// The changes after whatever revision is at hand.
    AnyNow,
}

/// A valid watch.
#[derive(Debug, Clone, PartialEq)]
pub struct WatchOptions {
    pub start: WatchStart,
    /// The caller itself said `sendInitialEvents=true`.
    pub streaming_list: bool,
    pub bookmarks: bool,
    /// An annotated bookmark follows the initial events.
    pub end_bookmark: bool,
    /// Never zero, but it may be negative.
    pub timeout_seconds: Option<i64>,
    pub selection: Selection,
}

impl Selection {
    /// Whether it selects everything.
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
            && self.fields.is_empty()
            && self.paths.is_empty()
            && self.shard.is_none()
    }
}

// The checks run in kube-apiserver's order, so that a request with two faults reports the same one.
impl Params {
    /// Which state a get is to see.
    pub fn get(&self) -> Result<At, Status> {
        Ok(match &*self.resource_version {
            "" => At::Latest,
            "0" => At::Any,
            text => match go::parse_uint(text) {
                Ok(0) => At::Any,
                // No etcd reaches either number.
                Ok(revision) => At::NotOlderThan(revision.try_into().unwrap_or(i64::MAX)),
                Err(fault) => {
                    return Err(Status::bad_request(format!(
                        "invalid resource version: resourceVersion: Invalid value: {}: {fault}",
                        go::quote(text)
                    )));
                }
            },
        })
    }

    /// Checks a list. It is judged by its match, then its token, its limit and its resourceVersion.
    pub fn list(&self, resource: &Resource) -> Result<ListOptions, Status> {
        let selection = self.selection(resource, conflicts::in_list(self), None)?;
        let limit = usize::try_from(self.limit).ok().filter(|&limit| limit > 0);
        let cache_ignores_limit = self.resource_version == "0";
        let (at, start) = if self.continue_token.is_empty() {
            let exact = match &*self.resource_version_match {
                "" => limit.is_some(),
                given => given == EXACT,
            };
            match self.get()? {
                At::NotOlderThan(revision) if exact => (At::Exact(revision), None),
                // Only the spelling "0" is special: "00" pages as the latest revision does.
                At::Any if !cache_ignores_limit => (At::Latest, None),
                at => (at, None),
            }
        } else {
            let token = Token::decode(&self.continue_token)?;
            if !self.starts_anywhere() {
                let message = "specifying resource version is not allowed when using continue";
                return Err(Status::bad_request(message));
            }
            (
                token.revision.map_or(At::Latest, At::Exact),
                Some(token.start),
            )
        };
        Ok(ListOptions {
            at,
            start,
            limit,
            cache_ignores_limit,
            selection,
        })
    }

    /// Checks a watch. `watch_list` is the WatchList feature gate.
    ///
    /// A `/watch/` path may end in a `name`. Without `watch=true` as well, kube-apiserver holds it
    /// to the rules of a list, so it is never a streaming list.
    pub fn watch(
        &self,
        resource: &Resource,
        name: Option<&str>,
        watch_list: bool,
    ) -> Result<WatchOptions, Status> {
        if self.watch {
            return self.watch_named(resource, name, watch_list);
        }
        self.watch_options(
            self.selection(resource, conflicts::in_list(self), name)?,
            false,
        )
    }

    fn watch_named(
        &self,
        resource: &Resource,
        name: Option<&str>,
        watch_list: bool,
    ) -> Result<WatchOptions, Status> {
        // With the gate on, a plain watch of the current state is a streaming list in all but name.
        let implied = watch_list
            && self.starts_anywhere()
            && self.send_initial_events.is_none()
            && self.resource_version_match.is_empty();
        let conflicts = conflicts::in_watch(self, implied, watch_list);
        self.watch_options(self.selection(resource, conflicts, name)?, implied)
    }

    fn watch_options(&self, selection: Selection, implied: bool) -> Result<WatchOptions, Status> {
        let streaming_list = self.send_initial_events == Some(true);
        let start = match (self.send_initial_events, self.get()?) {
            (Some(true), at) | (None, at @ (At::Latest | At::Any)) => WatchStart::State(at),
            (_, At::NotOlderThan(revision) | At::Exact(revision)) => WatchStart::After(revision),
            (Some(false), At::Latest) => WatchStart::Now,
            (Some(false), At::Any) => WatchStart::AnyNow,
        };
        Ok(WatchOptions {
            start,
            streaming_list,
            bookmarks: self.allow_watch_bookmarks,
            end_bookmark: self.allow_watch_bookmarks && (streaming_list || implied),
            timeout_seconds: self.timeout_seconds.filter(|&seconds| seconds != 0),
            selection,
        })
    }

    fn starts_anywhere(&self) -> bool {
        matches!(&*self.resource_version, "" | "0")
    }

    fn selection(
        &self,
        resource: &Resource,
        conflicts: Result<(), Status>,
        name: Option<&str>,
    ) -> Result<Selection, Status> {
        let labels = LabelSelector::parse_in(&self.label_selector, resource.minor())?;
        let mut fields = FieldSelector::parse(&self.field_selector)?;
        let paths = std::mem::take(&mut fields.paths);
        if let Some(name) = name.filter(|_| fields.is_empty()) {
            fields = FieldSelector::name(name);
        }
        conflicts?;
        let fields = fields.bind(resource)?;
        if name.is_some() && fields.required("metadata.name") != name {
            let message = "fieldSelector metadata.name doesn't match requested name";
            return Err(Status::bad_request(message));
        }
        let shard = Shard::parse(&self.shard_selector)?;
        Ok(Selection {
            labels,
            fields,
            paths,
            shard,
        })
    }
}
