//! Kubernetes' vocabulary, with no I/O. Its errors are kube-apiserver's, word for word.

pub mod accept;
pub mod builtin;
pub mod custom;
pub mod discovery;
pub mod fields;
pub mod go;
pub mod jsonpath;
pub mod labels;
pub mod nesting;
pub mod options;
pub mod path;
pub mod rbac;
pub mod resource;
pub mod scanner;
pub mod shard;
pub mod status;
pub mod token;
mod version;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
