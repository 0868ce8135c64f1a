//! End-to-end tests against real programs, a module a topic. They share one binary because linking
//! is slow. `make test` provides the programs; the `support` crate drives them.

mod access;
mod audit;
mod checker;
mod cli;
mod clients;
mod commands;
mod common;
mod compression;
mod consistency;
mod deploy;
mod differential;
mod etcd_load;
mod etcd_port;
mod fairness;
mod faults;
mod grpc;
mod harness;
mod library;
mod limits;
mod memory;
mod metrics;
mod overrides;
mod page;
mod past;
mod protocols;
mod rbac;
mod soak;
mod states;
mod top;
mod watches;
