//! Keeps the catalog told of where kube-apiserver stores things, and logs a set-up that misses some.

use std::sync::Arc;
use std::time::Duration;

use crate::apiserver::{ApiServer, Error};
use crate::backoff::Backoff;
use crate::catalog::{Catalog, Storage};

/// Often at first, while either side may still be starting. `/metrics` is dear to kube-apiserver.
const PERIOD: Backoff = Backoff {
    first: Duration::from_secs(1),
    longest: Duration::from_secs(30),
};

pub async fn follow(apiserver: Arc<ApiServer>, catalog: Arc<Catalog>) {
    let (mut known, mut logged, mut rounds) = (Storage::default(), None, 0);
    loop {
        match ask(&apiserver).await {
            Ok(storage) => (known, rounds) = (storage, rounds + 1),
            // What it said last holds through an outage. It may come back with other flags.
            Err(_) => rounds = 0,
        }
        let fault = catalog.learn(known.clone());
        if let Some(fault) = fault.filter(|_| fault != logged) {
            tracing::error!(
                "{fault}. Until then, reads of resources that look empty are forwarded"
            );
        }
        logged = fault;
        tokio::time::sleep(PERIOD.after(rounds)).await;
    }
}

async fn ask(apiserver: &ApiServer) -> Result<Storage, Error> {
    let overrides = apiserver.overrides().await?;
    let filled = match overrides {
        Some(0) => None,
        _ => apiserver.filled_resources().await?,
    };
    Ok(Storage { overrides, filled })
}
