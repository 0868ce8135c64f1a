//! A reflector in a task of its own, with the store that it fills.

use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::reflector::{Health, Reflector};
use super::store::{IndexFunction, Writer};
use super::{Client, Error, ErrorKind, Object, Query, Store, Subscription};

/// Keeps a [`Store`] equal to the objects of a [`Query`], until it is dropped.
///
/// It never gives up. After a failure it waits, up to 30 s, and resumes from its last revision. If
/// that has expired it lists again, and reports the differences as events.
///
/// ```no_run
/// # use watchcache::client::{Client, Error, Informer, Query};
/// use k8s_openapi::api::core::v1::Pod;
///
/// # async fn example(client: Client) -> Result<(), Error> {
/// let pods = Informer::<Pod>::builder(client, Query::new("", "pods"))
///     .index("node", |pod| pod.spec.as_ref().and_then(|spec| spec.node_name.clone()))
///     .start();
/// pods.synced().await?;
/// let on_n1 = pods.store().by_index("node", "n1");
/// # Ok(())
/// # }
/// ```
#[must_use = "an informer stops when it is dropped"]
pub struct Informer<T> {
    store: Store<T>,
    health: watch::Receiver<Health>,
    task: AbortHandle,
}

/// The settings of an [`Informer`].
#[must_use]
pub struct InformerBuilder<T> {
    client: Client,
    query: Query,
    indexes: Vec<(String, IndexFunction<T>)>,
}

impl<T: DeserializeOwned + Send + Sync + 'static> InformerBuilder<T> {
    /// Adds an index for [`Store::by_index`], or replaces the one of that name. `values` gives those
    /// under which an object is found: an `Option`, an array or a `Vec`, say.
    pub fn index<I: IntoIterator<Item = String>>(
        mut self,
        name: impl Into<String>,
        values: impl Fn(&Object<T>) -> I + Send + Sync + 'static,
    ) -> Self {
        let name = name.into();
        self.indexes.retain(|(other, _)| *other != name);
        let function = move |object: &Object<T>| values(object).into_iter().collect();
        self.indexes.push((name, Box::new(function)));
        self
    }

    /// Starts it in a task of its own.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn start(self) -> Informer<T> {
        let (writer, store) = Writer::new(self.indexes);
        let (reflector, health) = Reflector::new(self.client, self.query, writer);
        let task = tokio::spawn(reflector.run()).abort_handle();
        Informer {
            store,
            health,
            task,
        }
    }
}

impl<T> Informer<T> {
    /// Settings for an informer of `query`.
    pub fn builder(client: Client, query: Query) -> InformerBuilder<T> {
        InformerBuilder {
            client,
            query,
            indexes: Vec::new(),
        }
    }

    /// The local copy. Clone it to share it.
    pub fn store(&self) -> &Store<T> {
        &self.store
    }

    /// The events for one more handler.
    pub fn subscribe(&self) -> Subscription<T> {
        Subscription::new(self.store.clone())
    }

    /// Waits until the store holds its first list.
    ///
    /// It waits through [`ErrorKind::Unavailable`], and returns any other failure: a wrong selector
    /// or a missing right seldom mends itself. The informer still goes on, so a caller that expects
    /// a resource to appear may call this again.
    pub async fn synced(&self) -> Result<(), Error> {
        let mut health = self.health.clone();
        while !health.borrow_and_update().synced {
            health.changed().await.map_err(|_| stopped())?;
            let now = health.borrow();
            if let Some(error) = now.error.as_ref().filter(|_| !now.synced)
                && error.kind() != ErrorKind::Unavailable
            {
                return Err(error.clone());
            }
        }
        Ok(())
    }

    /// Why the store may be stale now, if the informer is not listing or watching as it should.
    pub fn error(&self) -> Option<Error> {
        match self.health.has_changed() {
            Ok(_) => self.health.borrow().error.clone(),
            Err(_) => Some(stopped()),
        }
    }
}

impl<T> Drop for Informer<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn stopped() -> Error {
    Error::new(ErrorKind::Stopped, "the informer's task has ended")
}
