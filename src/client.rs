//! A local, always current copy of Kubernetes objects, over the sidecar's gRPC API.
//!
//! A [`Client`] gets and lists what a [`Query`] names. An [`Informer`] keeps a [`Store`] equal to
//! it, and tells each [`Subscription`] what changed. A [`WorkQueue`] hands the changed keys to
//! workers. All of them need a Tokio runtime.
//!
//! An object is any type that serde can read: one of k8s-openapi's, a struct with only the fields
//! that you need, `serde_json::Value`, or `Box<serde_json::value::RawValue>` for the JSON text.
//!
//! ```no_run
//! use serde_json::Value;
//! use watchcache::client::{Client, Informer, Query};
//!
//! # async fn example() -> Result<(), watchcache::client::Error> {
//! let client = Client::new("localhost:9380")?;
//! let query = Query::new("", "pods").labels("app=web");
//! let pods = Informer::<Value>::builder(client, query).start();
//! pods.synced().await?;
//! println!("{} pods", pods.store().len());
//!
//! let mut changes = pods.subscribe();
//! while let Some(event) = changes.next().await {
//!     println!("{} is {}", event.object().key(), event.object()["status"]["phase"]);
//! }
//! # Ok(())
//! # }
//! ```

/// The manual's example must compile too.
#[cfg(doctest)]
#[doc = include_str!("../docs/client.md")]
struct Manual;

mod connect;
mod detector;
mod error;
mod informer;
mod list;
mod object;
mod query;
mod queue;
mod reflector;
mod store;
mod subscription;

pub use self::connect::{Client, ClientBuilder};
pub use self::error::{Error, ErrorKind};
pub use self::informer::{Informer, InformerBuilder};
pub use self::list::List;
pub use self::object::{Key, Object};
pub use self::query::{At, ListOptions, Query};
pub use self::queue::{Work, WorkQueue};
pub use self::store::Store;
pub use self::subscription::{Event, Subscription};
