//! kube-apiserver's flags for the audit log, and the log that they describe.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};

use crate::access::audit::{Audit, Policy};
use crate::cli::logging::{Queue, RotatingFile, Rotation};
use crate::metrics;

const DEFAULT_MEGABYTES: u32 = 100;
/// The events that may wait for a slow disk.
const MOST_WAITING: usize = 8 << 20;

#[derive(clap::Args)]
#[group(id = "audit")]
#[command(next_help_heading = "Audit")]
pub struct Flags {
    /// An audit.k8s.io/v1 Policy: which requests to log
    #[arg(long, value_name = "FILE")]
    audit_policy_file: Option<PathBuf>,
    /// Where to write the events, or - for standard output. It must not be kube-apiserver's own file
    #[arg(long, value_name = "FILE")]
    audit_log_path: Option<PathBuf>,
    /// The size at which the file is rotated; 0 is the default too
    #[arg(long, value_name = "MEGABYTES", default_value_t = DEFAULT_MEGABYTES)]
    audit_log_maxsize: u32,
    /// How many rotated files to keep; 0 keeps all
    #[arg(long, value_name = "N", default_value_t = 0)]
    audit_log_maxbackup: usize,
    /// How long to keep rotated files; 0 is for ever
    #[arg(long, value_name = "DAYS", default_value_t = 0)]
    audit_log_maxage: u32,
    /// Compress rotated files with gzip
    #[arg(long)]
    audit_log_compress: bool,
}

/// Dropping it waits a moment for the last events to be written.
pub struct AuditLog {
    pub audit: Arc<Audit>,
    queue: Queue,
}

impl Drop for AuditLog {
    fn drop(&mut self) {
        if !self.queue.finish() {
            tracing::warn!("stopping before the last audit events were written");
        }
    }
}

impl Flags {
    /// `None` without a policy.
    pub fn open(&self) -> anyhow::Result<Option<AuditLog>> {
        let rotates = ![0, DEFAULT_MEGABYTES].contains(&self.audit_log_maxsize)
            || self.audit_log_maxbackup > 0
            || self.audit_log_maxage > 0
            || self.audit_log_compress;
        let (file, path) = match (&self.audit_policy_file, &self.audit_log_path) {
            (Some(file), Some(path)) => (file, path),
            (None, None) if !rotates => return Ok(None),
            (None, None) => {
                bail!("the --audit-log-… flags need --audit-policy-file and --audit-log-path")
            }
            _ => bail!("--audit-policy-file and --audit-log-path go together: give both"),
        };
        let text = std::fs::read(file).map_err(|error| error.to_string());
        let (policy, warnings) = text
            .and_then(|text| Policy::parse(&text))
            .map_err(|fault| anyhow!("--audit-policy-file {file:?}: {fault}"))?;
        for fault in warnings {
            tracing::warn!(
                fault,
                "part of the audit policy is ignored, as kube-apiserver ignores it"
            );
        }
        if let rules @ 1.. = policy.rules_with_bodies() {
            tracing::warn!(
                rules,
                "bodies are never logged: the audit policy's levels Request and RequestResponse are written as Metadata"
            );
        }
        let lost = metrics::AUDIT_EVENTS_LOST.clone();
        let queue = match path.as_os_str() == "-" {
            true => Queue::start("audit", std::io::stdout(), MOST_WAITING, lost),
            false => RotatingFile::open(self.rotation(path.clone()))
                .and_then(|file| Queue::start("audit", file, MOST_WAITING, lost)),
        };
        let queue = queue.with_context(|| format!("cannot write to --audit-log-path {path:?}"))?;
        let sink = queue.clone();
        let audit = Audit::new(policy, Box::new(move |line| sink.push(line)));
        Ok(Some(AuditLog { audit, queue }))
    }

    fn rotation(&self, path: PathBuf) -> Rotation {
        let megabytes = Some(self.audit_log_maxsize).filter(|&size| size > 0);
        let days = Some(self.audit_log_maxage).filter(|&days| days > 0);
        Rotation {
            path,
            max_bytes: u64::from(megabytes.unwrap_or(DEFAULT_MEGABYTES)) << 20,
            max_age: days.map(|days| Duration::from_secs(u64::from(days) * 24 * 3600)),
            max_backups: Some(self.audit_log_maxbackup).filter(|&most| most > 0),
            compress: self.audit_log_compress,
        }
    }
}
