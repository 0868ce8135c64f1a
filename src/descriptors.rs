//! Keeps some file descriptors from clients, so that the sidecar can always reach etcd.
//!
//! The kernel hands out the lowest free number. So a socket's number tells how many are in use,
//! whatever they are used for, and the highest numbers can be kept in reserve.

use std::os::fd::AsRawFd;

use rlimit::Resource;

/// Or a quarter of the limit, if that is less.
const RESERVE: u64 = 256;

/// Whom a socket serves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Claimant {
    Client,
    /// A probe, a scrape, a request to kube-apiserver, or a client that is only told to come back.
    /// These get half the reserve.
    Brief,
    Sidecar,
}

/// Whether a socket that was just opened may stay open.
pub fn may_keep(socket: &impl AsRawFd, claimant: Claimant) -> bool {
    let limit = Resource::NOFILE.get_soft().unwrap_or(u64::MAX);
    let reserve = RESERVE.min(limit / 4);
    let kept_back = match claimant {
        Claimant::Client => reserve,
        Claimant::Brief => reserve / 2,
        Claimant::Sidecar => 0,
    };
    u64::try_from(socket.as_raw_fd()).is_ok_and(|number| number < limit - kept_back)
}
