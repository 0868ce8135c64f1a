//! Where keys and values come from.

pub mod etcd;
