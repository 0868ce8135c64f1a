//! What has gone wrong in other caches of etcd, done on purpose to this one.

mod awkward;
mod failover;
mod host;
mod links;
mod restores;
mod values;
