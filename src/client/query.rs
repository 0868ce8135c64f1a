//! Which objects to read, and at which revision.

use crate::proto::v1::{GetRequest, ListRequest, WatchRequest};

/// Some objects of one resource: at first all of them, in its preferred version.
///
/// ```
/// # use watchcache::client::Query;
/// let query = Query::new("apps", "deployments").namespace("shop").labels("tier in (web,api)");
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Query(ListRequest);

impl Query {
    /// `group` is empty for the core group, and `resource` is the plural name.
    pub fn new(group: impl Into<String>, resource: impl Into<String>) -> Self {
        Self(ListRequest {
            group: group.into(),
            resource: resource.into(),
            ..ListRequest::default()
        })
    }

    /// An API version, such as `v1`.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.0.version = version.into();
        self
    }

    /// Only the objects of this namespace.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.0.namespace = namespace.into();
        self
    }

    /// A label selector, such as `app=web`.
    pub fn labels(mut self, selector: impl Into<String>) -> Self {
        self.0.label_selector = selector.into();
        self
    }

    /// A field selector, such as `spec.nodeName=n1`.
    pub fn fields(mut self, selector: impl Into<String>) -> Self {
        self.0.field_selector = selector.into();
        self
    }

    /// A shard selector, which divides the objects among replicas, such as
    /// `shardRange(object.metadata.uid, '0x0000000000000000', '0x8000000000000000')`.
    pub fn shard(mut self, selector: impl Into<String>) -> Self {
        self.0.shard_selector = selector.into();
        self
    }

    pub(super) fn resource(&self) -> &str {
        &self.0.resource
    }

    pub(crate) fn get(&self, name: &str) -> GetRequest {
        let list = self.0.clone();
        GetRequest {
            group: list.group,
            resource: list.resource,
            namespace: list.namespace,
            version: list.version,
            name: name.into(),
            ..GetRequest::default()
        }
    }

    pub(crate) fn list(&self, options: &ListOptions) -> ListRequest {
        let (resource_version, matching) = match options.at {
            _ if options.token.is_some() => (String::new(), ""),
            At::Latest => (String::new(), ""),
            At::Any => ("0".into(), ""),
            At::NotOlderThan(revision) => (revision.to_string(), NOT_OLDER_THAN),
            At::Exact(revision) => (revision.to_string(), "Exact"),
        };
        ListRequest {
            resource_version,
            resource_version_match: matching.into(),
            limit: options.limit.into(),
            r#continue: options.token.clone().unwrap_or_default(),
            ..self.0.clone()
        }
    }

    /// The changes after `revision`.
    pub(crate) fn watch(&self, revision: i64) -> WatchRequest {
        let list = self.0.clone();
        WatchRequest {
            group: list.group,
            resource: list.resource,
            namespace: list.namespace,
            version: list.version,
            label_selector: list.label_selector,
            field_selector: list.field_selector,
            shard_selector: list.shard_selector,
            resource_version: revision.to_string(),
            allow_watch_bookmarks: true,
            ..WatchRequest::default()
        }
    }

    /// `None` if a streaming list cannot honour `options`.
    pub(super) fn streaming_list(&self, options: &ListOptions) -> Option<WatchRequest> {
        (!options.is_pinned() && options.limit == 0).then(|| WatchRequest {
            resource_version: self.list(options).resource_version,
            resource_version_match: NOT_OLDER_THAN.into(),
            send_initial_events: Some(true),
            ..self.watch(0)
        })
    }
}

const NOT_OLDER_THAN: &str = "NotOlderThan";

/// The revision of a list.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum At {
    /// One with every write that was acknowledged before the call.
    #[default]
    Latest,
    /// Whichever the server holds, which may lag.
    Any,
    /// This one or a later one.
    NotOlderThan(i64),
    /// Just this one.
    Exact(i64),
}

/// How to list: by default everything, at the latest revision.
#[derive(Debug, Default, Clone)]
#[must_use]
pub struct ListOptions {
    at: At,
    pub(super) limit: u32,
    token: Option<String>,
}

impl ListOptions {
    /// The revision to list at.
    pub fn at(mut self, at: At) -> Self {
        self.at = at;
        self
    }

    /// The most objects to return. Zero means all. With [`At::Any`], the server may ignore it.
    pub fn limit(mut self, limit: u32) -> Self {
        self.limit = limit;
        self
    }

    /// Goes on from a page's [`continue_token`](super::List::continue_token), at its revision.
    pub fn continue_from(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into());
        self
    }

    pub(super) fn is_pinned(&self) -> bool {
        self.token.is_some() || matches!(self.at, At::Exact(_))
    }
}
