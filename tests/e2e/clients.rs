//! What clients rely on beyond single answers: kubectl, the libraries, discovery and shards.

mod curl;
mod discovery;
mod kubectl;
mod libraries;
mod shards;
