//! Kubernetes' vocabulary, with no I/O.

pub mod custom;
pub mod resource;
