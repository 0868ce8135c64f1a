//! The harness of the end-to-end tests and the benchmarks: real programs on loopback.
//!
//! ```ignore
//! let etcd = Etcd::start().await;
//! etcd.store(&Object::pod("shop", "web").label("app", "web")).await;
//! let relay = Relay::to(etcd.address());
//! let sidecar = Sidecar::on(relay.url()).flag("--check-period=1s").start().await;
//! assert_eq!(sidecar.http().get("/api/v1/pods").await.names(), ["shop/web"]);
//! ```
//!
//! Whatever is started here has ports and a folder of its own, is killed when dropped, and prints
//! the end of its log if the test is failing. A step that goes wrong panics with the cause.

mod apiserver;
mod etcd;
mod http;
mod kubectl;
mod metrics;
mod object;
mod pki;
mod port;
mod process;
mod rbac;
mod relay;
mod seeded;
mod sidecar;
mod tools;
mod wait;

pub use apiserver::{ADMIN, ApiServer, ApiServerBuilder, ISSUER};
pub use etcd::{Cluster, Etcd, EtcdBuilder};
pub use http::{Http, PROTOBUF, Reply, Stream};
pub use kubectl::Kubectl;
pub use metrics::Metrics;
pub use object::Object;
pub use pki::{Identity, Pki};
pub use port::Port;
pub use process::{Output, Process, run};
pub use relay::Relay;
pub use seeded::{SEED, SEEDED_RUNS, Seeded, seeded};
pub use sidecar::{Sidecar, SidecarBuilder, watchcache};
pub use tools::tool;
pub use wait::{PATIENCE, eventually, eventually_some, within};
