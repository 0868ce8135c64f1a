//! What the catalog must know when it stands in for a real kube-apiserver: that server's release,
//! the groups that other servers have taken over, and the resources that cannot be served whole.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::index::aggregated_term;
use super::{Catalog, Error, Served};
use crate::api::resource::Resource;
use crate::store::{Query, Shape, Term, Trace, Want};

/// How long a read waits to learn the release, which is asked for every second until it is known.
const RELEASE_WAIT: Duration = Duration::from_secs(3);
/// Twice client-go's longest pause before a retry.
const FAILURE_MEMORY: Duration = Duration::from_secs(120);

/// Whether there is a kube-apiserver to turn to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Alone,
    /// The built-in resources are the layout's.
    Beside,
    /// The built-in resources are those given to [`Catalog::adopt`]. The layout has the folders of
    /// every release, since the mirror starts before the release is known.
    Following,
}

/// When a list, and a watch, of one resource last failed midway at an object that only
/// kube-apiserver can serve. The retry would meet it too, in history if it is gone by then.
#[derive(Default)]
pub struct LateFailures(Mutex<[Option<Instant>; 2]>);

impl LateFailures {
    pub fn note(&self, watch: bool) {
        self.0.lock()[usize::from(watch)] = Some(Instant::now());
    }

    fn is_recent(&self, watch: bool) -> bool {
        self.0.lock()[usize::from(watch)].is_some_and(|when| when.elapsed() < FAILURE_MEMORY)
    }
}

impl Catalog {
    /// Serves these built-in resources from now on. None means a release that the table lacks.
    pub fn adopt(&self, resources: Vec<Resource>) {
        let serve = |resource| Served::new(&self.layout, &self.stores, Arc::new(resource), None);
        let offered = resources.into_iter().map(serve).collect();
        self.offered.store(Some(Arc::new(offered)));
        self.adopted.cancel();
    }

    /// The built-in resources that are served now. There are none until a release is adopted.
    pub(super) async fn offered(&self) -> Result<Arc<Vec<Arc<Served>>>, Error> {
        if self.offered.load().is_none() {
            let _ = Box::pin(tokio::time::timeout(RELEASE_WAIT, self.adopted.cancelled())).await;
        }
        let offered = self.offered.load_full();
        offered.filter(|all| !all.is_empty()).ok_or(Error::Release)
    }

    /// Fails if an APIService hands this version of a group to another server, or may do so.
    pub(super) async fn check_local(&self, group: &str, version: &str) -> Result<(), Error> {
        if self.layout.mode == Mode::Alone {
            return Ok(());
        }
        let key = self.layout.api_service(group, version);
        let entry = match self.stores[0].view() {
            Ok(state) => state.snapshot().get(&key).cloned(),
            Err(_) => {
                let query = Query::new(Want::Any, Shape::Get);
                let source = self.stores[0].read(query, &mut Trace::default()).await?;
                Box::pin(source.get(&key)).await?
            }
        };
        match entry {
            Some(entry) if entry.has(aggregated_term()) || entry.has(Term::UNREADABLE) => {
                Err(Error::Aggregated(key))
            }
            _ => Ok(()),
        }
    }

    /// Whether a list or a watch is likely to fail after its first byte, when it is too late to
    /// forward it. A watch is judged by its whole resource: what is encrypted once will be again.
    pub fn may_fail_midway(&self, served: &Served, watch: bool) -> bool {
        let is_flawed = || {
            let (view, range) = (served.store.view(), served.range());
            view.is_ok_and(|state| {
                state
                    .snapshot()
                    .with_term(&range, Term::UNREADABLE)
                    .next()
                    .is_some()
            })
        };
        served.late_failures.is_recent(watch) || (watch && is_flawed())
    }
}
