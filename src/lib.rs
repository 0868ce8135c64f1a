//! A caching sidecar for etcd that answers Kubernetes list and watch requests.
//!
//! The library exists for the `watchcache` binary and for clients of its gRPC API, whose types are
//! in [`proto`].

mod access;
mod api;
mod apiserver;
mod catalog;
mod checker;
mod cli;
mod codec;
mod metrics;
mod mirror;
mod reads;
mod router;
mod server;
mod tls;
mod upstream;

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
