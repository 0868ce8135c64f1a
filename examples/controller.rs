//! A controller that keeps a folder equal to a namespace's ConfigMaps: `FOLDER/NAME.json` holds the
//! data of each one with the label `export=true`. Files of an earlier run are left alone.
//!
//! ```sh
//! cargo run --example controller -- localhost:9380 default /tmp/exported
//! ```

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::Deserialize;
use watchcache::client::{Client, Informer, Key, Query, Store, WorkQueue};

const WORKERS: usize = 2;
/// Mends files that something else has changed.
const RESYNC: Duration = Duration::from_secs(60);

/// Only what this controller reads, so only that is kept in memory.
#[derive(Deserialize)]
struct ConfigMap {
    #[serde(default)]
    data: BTreeMap<String, String>,
}

#[cfg(not(test))]
#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, server, namespace, folder] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: controller SERVER NAMESPACE FOLDER".into());
    };
    run(server, namespace, Path::new(folder)).await
}

/// Runs until it is dropped.
pub async fn run(server: &str, namespace: &str, folder: &Path) -> Result<(), Box<dyn Error>> {
    fs::create_dir_all(folder)?;
    let query = Query::new("", "configmaps")
        .namespace(namespace)
        .labels("export=true");
    let informer = Informer::<ConfigMap>::builder(Client::new(server)?, query).start();
    // Before this, an object that the store lacks may well exist.
    informer.synced().await?;

    let queue = WorkQueue::new();
    let mut workers = tokio::task::JoinSet::new();
    for _ in 0..WORKERS {
        workers.spawn(work(queue.clone(), informer.store().clone(), folder.into()));
    }
    let mut events = informer.subscribe().resync(RESYNC);
    while let Some(event) = events.next().await {
        queue.add(event.object().key().clone());
    }
    Ok(())
}

async fn work(queue: WorkQueue<Key>, store: Store<ConfigMap>, folder: PathBuf) {
    while let Some(work) = queue.next().await {
        match reconcile(work.key(), &store, &folder).await {
            Ok(()) => work.done(),
            // Work that is not done comes back, a little later each time.
            Err(error) => eprintln!("{:?}: {error}; trying again", work.key().name()),
        }
    }
}

/// Looks at the store rather than at the event, so it does not matter how many events were merged.
async fn reconcile(key: &Key, store: &Store<ConfigMap>, folder: &Path) -> io::Result<()> {
    // A ConfigMap that was written straight to etcd may have any name.
    let file = folder.join(format!("{}.json", key.name().replace('/', "_")));
    match store.get(key) {
        Some(config) => tokio::fs::write(file, serde_json::to_vec(&config.data)?).await,
        None => match tokio::fs::remove_file(file).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        },
    }
}
