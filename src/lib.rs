//! A caching sidecar for etcd that answers Kubernetes list and watch requests.
//!
//! The library is for clients of its gRPC API: [`client`] has an informer, and [`proto`] the bare
//! types. With `default-features = false, features = ["client"]`, the server is not compiled.

#[cfg(feature = "server")]
mod access;
#[cfg(feature = "server")]
mod api;
#[cfg(feature = "server")]
mod apiserver;
#[cfg(feature = "client")]
mod backoff;
#[cfg(feature = "microbench")]
#[doc(hidden)]
pub mod benchmarks;
#[cfg(feature = "server")]
mod catalog;
#[cfg(feature = "server")]
mod checker;
#[cfg(feature = "server")]
mod cli;
#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "server")]
mod codec;
#[cfg(feature = "server")]
mod descriptors;
#[cfg(feature = "server")]
mod etcd_port;
#[cfg(feature = "server")]
mod fairness;
#[cfg(feature = "server")]
mod grpc;
#[cfg(feature = "server")]
mod http;
#[cfg(feature = "server")]
mod inspect;
#[cfg(feature = "server")]
mod memory;
#[cfg(feature = "server")]
mod metrics;
#[cfg(feature = "server")]
mod net;
#[cfg(feature = "server")]
mod rare;
#[cfg(feature = "server")]
mod reads;
#[cfg(feature = "server")]
mod store;
#[cfg(feature = "client")]
mod switch;
#[cfg(feature = "client")]
mod tls;
#[cfg(feature = "server")]
mod work;

#[cfg(feature = "server")]
#[doc(hidden)]
pub use cli::main;

/// The messages and stubs of the gRPC API.
pub mod proto {
    /// The package `watchcache.v1`.
    #[allow(
        missing_docs,
        reason = "tonic documents only part of the stubs that it generates"
    )]
    pub mod v1 {
        tonic::include_proto!("watchcache.v1");
    }
}
