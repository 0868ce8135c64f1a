//! Keys, bytes and revisions. It knows nothing of Kubernetes.

pub mod kv;
pub mod mirror;
pub mod origin;
pub mod router;
