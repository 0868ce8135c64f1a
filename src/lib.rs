//! A caching sidecar for etcd that answers Kubernetes list and watch requests.

mod api;
mod codec;
mod tls;
mod upstream;
mod metrics;
mod mirror;
mod router;
mod catalog;
mod reads;
mod checker;
