//! A value that is built from files, and built again when they change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::Error;

/// When each file was last modified.
type Stamps = Vec<(PathBuf, Option<SystemTime>)>;

/// A value built from files, and built again at the first use after one of them changes.
pub struct Reloading<T> {
    /// Asked again after each change, since one file may name the others.
    files: Box<dyn Fn() -> Vec<PathBuf> + Send + Sync>,
    build: Box<dyn Fn() -> Result<T, Error> + Send + Sync>,
    current: Mutex<(Stamps, Arc<T>)>,
}

impl<T> Reloading<T> {
    pub fn new(
        files: impl Fn() -> Vec<PathBuf> + Send + Sync + 'static,
        build: impl Fn() -> Result<T, Error> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let current = Mutex::new((stamps(files()), Arc::new(build()?)));
        Ok(Self {
            files: Box::new(files),
            build: Box::new(build),
            current,
        })
    }

    /// Files that do not fit together, as in the middle of a rotation, leave the last good value.
    pub fn config(&self) -> Arc<T> {
        let mut current = self.current.lock();
        if current
            .0
            .iter()
            .any(|(file, stamp)| modified(file) != *stamp)
        {
            let files = (self.files)();
            current.0 = stamps(files.clone());
            match (self.build)() {
                Ok(config) => {
                    tracing::info!(?files, "reloaded certificates");
                    current.1 = Arc::new(config);
                }
                Err(error) => tracing::warn!(%error, "keeping the previous certificates"),
            }
        }
        current.1.clone()
    }
}

fn modified(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|meta| meta.modified()).ok()
}

fn stamps(files: Vec<PathBuf>) -> Stamps {
    files
        .into_iter()
        .map(|file| (file.clone(), modified(&file)))
        .collect()
}
