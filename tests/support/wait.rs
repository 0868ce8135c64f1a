//! Waiting for a condition rather than for a time.

use std::time::Duration;

/// How long anything may take. Only a failing test waits this long, so it suits a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

const POLL: Duration = Duration::from_millis(20);

/// Awaits `work`, and fails naming `what` when [`PATIENCE`] runs out.
pub async fn within<T>(what: &str, work: impl Future<Output = T>) -> T {
    match tokio::time::timeout(PATIENCE, work).await {
        Ok(value) => value,
        Err(_) => panic!("waited {PATIENCE:?} in vain for this: {what}"),
    }
}

/// Polls until `condition` holds: `eventually("it is ready", async || ready().await).await`.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    eventually_some(what, async || condition().await.then_some(())).await;
}

/// Polls until `attempt` yields a value.
pub async fn eventually_some<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    within(what, async {
        loop {
            match attempt().await {
                Some(value) => return value,
                None => tokio::time::sleep(POLL).await,
            }
        }
    })
    .await
}
