//! Gets and lists. A list is a streaming list where it can be, and otherwise a plain one.

use serde::de::DeserializeOwned;
use tonic::Streaming;

use super::object::revision;
use super::{Client, Error, ErrorKind, ListOptions, Object, Query};
use crate::proto::v1::{WatchRequest, WatchResponse};

const PAGE: u32 = 500;

/// The objects of one revision.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct List<T> {
    /// In the order of their keys in etcd.
    pub items: Vec<Object<T>>,
    /// The list's resourceVersion.
    pub revision: i64,
    /// Set if a limit cut the list short.
    pub continue_token: Option<String>,
}

pub(super) type Watch = Streaming<WatchResponse>;

impl<T> List<T> {
    fn empty() -> Self {
        Self {
            items: Vec::new(),
            revision: 0,
            continue_token: None,
        }
    }
}

impl Client {
    /// One object, as it is now. The query gives its resource and namespace; selectors play no part.
    pub async fn get<T: DeserializeOwned>(
        &self,
        query: &Query,
        name: &str,
    ) -> Result<Object<T>, Error> {
        let reply = self.stub().get(self.request(query.get(name))?).await;
        Object::decode(reply.map_err(self.failed())?.into_inner().item)
    }

    /// Lists by a streaming list, or in pages if the server has that turned off. An exact revision,
    /// a limit or a continue token makes it one plain list.
    ///
    /// ```no_run
    /// # use watchcache::client::{At, Client, Error, ListOptions, Query};
    /// # use serde_json::Value;
    /// # async fn example(client: Client) -> Result<(), Error> {
    /// let pods = client.list::<Value>(&Query::new("", "pods"), &ListOptions::default()).await?;
    /// let then = ListOptions::default().at(At::Exact(pods.revision));
    /// let nodes = client.list::<Value>(&Query::new("", "nodes"), &then).await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn list<T: DeserializeOwned>(
        &self,
        query: &Query,
        options: &ListOptions,
    ) -> Result<List<T>, Error> {
        Ok(self.list_and_watch(query, options).await?.0)
    }

    /// After a streaming list, the watch that goes on from it comes too.
    pub(super) async fn list_and_watch<T: DeserializeOwned>(
        &self,
        query: &Query,
        options: &ListOptions,
    ) -> Result<(List<T>, Option<Watch>), Error> {
        let (list, watch) = match query.streaming_list(options) {
            None => (self.plain_list(query, options).await?, None),
            Some(request) => match self.streaming_list(request).await {
                Ok((list, watch)) => (list, Some(watch)),
                // The two ways to refuse one. If the cause is another, the pages will meet it too.
                Err(e) if matches!(e.kind(), ErrorKind::Invalid | ErrorKind::Unservable) => {
                    tracing::debug!(error = ?e.to_string(), "falling back to a paged list");
                    (self.paged_list(query, options).await?, None)
                }
                Err(error) => return Err(error),
            },
        };
        let suspect = match watch {
            Some(_) => self.detectors.streaming_lists,
            None => self.detectors.cached_lists && !options.is_pinned(),
        };
        if suspect {
            self.detect(query, options, &list).await?;
        }
        Ok((list, watch))
    }

    pub(super) async fn watch(&self, request: WatchRequest) -> Result<Watch, Error> {
        let reply = self.stub().watch(self.request(request)?).await;
        Ok(reply.map_err(self.failed())?.into_inner())
    }

    async fn streaming_list<T: DeserializeOwned>(
        &self,
        request: WatchRequest,
    ) -> Result<(List<T>, Watch), Error> {
        let mut watch = self.watch(request).await?;
        let mut list = List::empty();
        while let Some(event) = watch.message().await.map_err(self.failed())? {
            if event.initial_events_end {
                list.revision = revision(&event.resource_version)?;
                return Ok((list, watch));
            }
            if event.item.is_some() {
                list.items.push(Object::decode(event.item)?);
            }
        }
        let message = "the streaming list ended before its last object";
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    async fn paged_list<T: DeserializeOwned>(
        &self,
        query: &Query,
        options: &ListOptions,
    ) -> Result<List<T>, Error> {
        let first = options.clone().limit(PAGE);
        let mut list = self.plain_list(query, &first).await?;
        while let Some(token) = list.continue_token.take() {
            let next = first.clone().continue_from(token);
            match self.plain_list(query, &next).await {
                Ok(page) => {
                    list.items.extend(page.items);
                    list.continue_token = page.continue_token;
                }
                // History is shorter than paging takes, so starting over in pages may never end.
                Err(error) if error.kind() == ErrorKind::Expired => {
                    drop(list);
                    return self.plain_list(query, options).await;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(list)
    }

    pub(super) async fn plain_list<T: DeserializeOwned>(
        &self,
        query: &Query,
        options: &ListOptions,
    ) -> Result<List<T>, Error> {
        let reply = self.stub().list(self.request(query.list(options))?).await;
        let mut parts = reply.map_err(self.failed())?.into_inner();
        let mut list = List::empty();
        while let Some(part) = parts.message().await.map_err(self.failed())? {
            list.revision = revision(&part.resource_version)?;
            list.continue_token = Some(part.r#continue).filter(|token| !token.is_empty());
            for item in part.items {
                list.items.push(Object::decode(Some(item))?);
            }
        }
        Ok(list)
    }
}
