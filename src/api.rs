//! Kubernetes' vocabulary, with no I/O.

pub mod builtin;
pub mod custom;
pub mod resource;
mod version;
