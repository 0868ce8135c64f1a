//! What clients rely on beyond single answers: kubectl, the libraries, discovery and shards.

mod discovery;
mod kubectl;
mod libraries;
mod shards;
