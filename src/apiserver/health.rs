//! Whether kube-apiserver can be reached, and whether it is ready.

use std::sync::atomic::{AtomicBool, Ordering};

use http::StatusCode;
use tokio::sync::Notify;

use super::{ApiServer, Error};
use crate::metrics;

/// Only the sidecar's own probe decides it: a caller can make a forwarded request fail.
#[derive(Default)]
pub(super) struct Reachability {
    is_lost: AtomicBool,
    doubted: Notify,
}

impl Reachability {
    /// Some request has failed.
    pub fn doubt(&self) {
        self.doubted.notify_one();
    }
}

impl ApiServer {
    /// Asks for the [`release`](Self::release), and notes whether anything answered.
    pub async fn probe(&self) -> Result<u32, Error> {
        let answer = self.release().await;
        let is_lost = match &answer {
            Err(Error::Unreachable(_) | Error::Silent) => true,
            // From a load balancer with nothing behind it.
            Err(Error::Refused(status, _)) => status.is_server_error(),
            _ => false,
        };
        self.reachability.is_lost.store(is_lost, Ordering::Relaxed);
        metrics::APISERVER_UNREACHABLE.set(is_lost.into());
        answer
    }

    /// As of the last [`probe`](Self::probe).
    pub fn is_unreachable(&self) -> bool {
        self.reachability.is_lost.load(Ordering::Relaxed)
    }

    /// Resolves when a request has failed, so that a probe is due. For one listener only.
    pub async fn doubted(&self) {
        self.reachability.doubted.notified().await;
    }

    /// One that will not show its `/readyz` is taken to be ready.
    pub async fn is_ready(&self) -> bool {
        // The page is no JSON, so its success is reported as garbled.
        let answer = self.ask::<()>("/readyz", None).await;
        matches!(
            answer,
            Ok(()) | Err(Error::Garbled | Error::Refused(StatusCode::FORBIDDEN, _))
        )
    }
}
