//! The flags of `watchcache serve`.

use std::path::PathBuf;
use std::time::Duration;

use super::etcd_port::EtcdPort;
use super::overrides::Override;
use super::values::{budget, count, duration, head_size, period, size};
use crate::api::nesting::Nesting;
use crate::cli::logging;
use crate::net::Address;
use crate::reads::Budget;
use crate::store::origin::etcd::Endpoint;

pub const DEFAULT_ENDPOINT: &str = "http://127.0.0.1:2379";

#[derive(clap::Args)]
#[command(
    after_help = "Every flag can also be a variable, as in WATCHCACHE_ETCD_ENDPOINTS, or a key in the --config file."
)]
pub struct Args {
    /// A YAML file whose keys are the names of these flags
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The form of log lines
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: logging::Format,
    /// The least severe lines to log
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: logging::Level,
    #[command(flatten)]
    pub etcd: Etcd,
    #[command(flatten)]
    pub backup: super::snapshot::Flags,
    #[command(flatten)]
    pub listen: Listen,
    #[command(flatten)]
    pub access: Access,
    #[command(flatten)]
    pub apiserver: super::apiserver::Flags,
    #[command(flatten)]
    pub audit: super::audit::Flags,
    #[command(flatten)]
    pub etcd_port: EtcdPort,
    #[command(flatten)]
    pub behaviour: Behaviour,
    #[command(flatten)]
    pub limits: Limits,
}

#[derive(clap::Args)]
#[command(next_help_heading = "etcd")]
pub struct Etcd {
    /// The members to read from, the nearest first
    #[arg(
        long,
        alias = "etcd-servers",
        value_name = "URL,...",
        value_delimiter = ',',
        default_value = DEFAULT_ENDPOINT
    )]
    pub etcd_endpoints: Vec<Endpoint>,
    /// Resources that another etcd holds, as on kube-apiserver: /events#URL;URL
    #[arg(long, value_name = "GROUP/RESOURCE#URL;...,...", value_delimiter = ',')]
    pub etcd_servers_overrides: Vec<Override>,
    /// The keys to mirror: kube-apiserver's --etcd-prefix
    #[arg(long, value_name = "PATH", default_value = "/registry")]
    pub etcd_prefix: String,
    /// The authority that signed etcd's certificate
    #[arg(long, value_name = "FILE")]
    pub etcd_cafile: Option<PathBuf>,
    /// The client certificate to show to etcd
    #[arg(long, value_name = "FILE")]
    pub etcd_certfile: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE")]
    pub etcd_keyfile: Option<PathBuf>,
    /// A login for etcd's own authentication. Prefer the variable or the file: anyone can read a command line
    #[arg(long, value_name = "USER:PASSWORD")]
    pub etcd_user: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Listeners (HOST:PORT, unix:PATH or off)")]
pub struct Listen {
    /// Kubernetes' HTTP API, the probes and the metrics
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9379")]
    pub http_listen: Address,
    /// The gRPC API
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9380")]
    pub grpc_listen: Address,
    /// /metrics, /livez and /readyz alone, without TLS, for Prometheus and the kubelet
    #[arg(long, value_name = "ADDR", default_value = "off")]
    pub metrics_listen: Address,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Access to HTTP and gRPC")]
pub struct Access {
    /// The certificate to serve TLS with
    #[arg(long, value_name = "FILE")]
    pub tls_cert_file: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE")]
    pub tls_private_key_file: Option<PathBuf>,
    /// The authority that signs clients' certificates
    #[arg(long, value_name = "FILE")]
    pub client_ca_file: Option<PathBuf>,
    /// The common names of the client certificates that may read
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub client_allowed_names: Vec<String>,
    /// Let anyone who can connect read everything but Secrets
    #[arg(long)]
    pub insecure_no_auth: bool,
    /// Serve Secrets to whoever may read anything
    #[arg(long)]
    pub insecure_serve_secrets: bool,
    /// Log each request: user, verb, resource, route, status, bytes and time
    #[arg(long)]
    pub access_log: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Behaviour")]
pub struct Behaviour {
    #[command(flatten)]
    pub release: super::release::Flags,
    /// Resources to neither hold nor serve
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub exclude_resources: Vec<String>,
    /// How often the mirror's digests are compared with etcd's
    #[arg(long, value_name = "DURATION", value_parser = period, default_value = "5m")]
    pub check_period: Duration,
    /// How often a watch that allows bookmarks gets one
    #[arg(long, value_name = "DURATION", value_parser = period, default_value = "1m")]
    pub bookmark_period: Duration,
    /// /readyz fails when the mirror has not been known to be current for this long
    #[arg(long, value_name = "DURATION", value_parser = period, default_value = "30s")]
    pub max_staleness: Duration,
    /// After SIGTERM, how long to keep serving while /readyz fails
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "0s")]
    pub shutdown_delay_duration: Duration,
    /// After that, how long open requests have to end
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "10s")]
    pub shutdown_timeout: Duration,
    /// The process's oom_score_adj on Linux, from -1000 to 1000. When the machine runs out of memory, the highest is killed first
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = clap::value_parser!(i16).range(-1000..=1000))]
    pub oom_score_adj: Option<i16>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// Past this, the mirror is dropped and reads go to etcd
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "4GiB")]
    pub max_mirror_size: usize,
    /// The memory for past changes
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "128MiB")]
    pub history_size: usize,
    /// How long past changes are kept
    #[arg(long, value_name = "DURATION", value_parser = period, default_value = "1h")]
    pub history_age: Duration,
    /// The memory for rendered JSON and compressed lists. With auto, 256MiB, or as much as the mirror takes if that is more
    #[arg(long, value_name = "SIZE", value_parser = budget, default_value = "auto")]
    pub render_cache_size: Budget,
    /// The memory for replies that clients have not read yet, and for the old values that they hold
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "128MiB")]
    pub max_reply_memory: usize,
    /// Open connections on each listener
    #[arg(long, value_name = "N", value_parser = count, default_value = "20000")]
    pub max_connections: usize,
    /// Open watches
    #[arg(long, value_name = "N", value_parser = count, default_value = "100000")]
    pub max_watchers: usize,
    /// Lists in progress, with the watches that are sending their initial events. Priority levels share these seats
    #[arg(long, value_name = "N", value_parser = count, default_value = "1000")]
    pub max_lists: usize,
    /// Lists in progress that etcd answers
    #[arg(long, value_name = "N", value_parser = count, default_value = "16")]
    pub max_forwarded_lists: usize,
    /// Watches that etcd answers while the mirror is past its ceiling
    #[arg(long, value_name = "N", value_parser = count, default_value = "500")]
    pub max_forwarded_watches: usize,
    /// Watches of the etcd port that etcd must catch up itself, at once; the rest wait their turn
    #[arg(long, value_name = "N", value_parser = count, default_value = "64")]
    pub max_catch_ups: usize,
    /// A request's line and headers, or a gRPC request's message
    #[arg(long, value_name = "SIZE", value_parser = head_size, default_value = "64KiB")]
    pub max_request_size: usize,
    /// A label or field selector
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "16KiB")]
    pub max_selector_length: usize,
    /// Levels of JSON, or of protobuf messages, in a stored value; a deeper one is unreadable
    #[arg(long, value_name = "N", default_value_t = Nesting::DEFAULT)]
    pub max_nesting: Nesting,
    /// How long a client may leave a reply unread before it is dropped
    #[arg(long, value_name = "DURATION", value_parser = period, default_value = "1m")]
    pub stall_timeout: Duration,
    /// How long a client may take over a list, or over a watch's initial events
    #[arg(long, value_name = "DURATION", value_parser = period, default_value = "10m")]
    pub request_timeout: Duration,
}
