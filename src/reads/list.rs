//! Lists: what must be known before the first byte, and then the items, streamed.
//!
//! A continue token precedes the items, and so does a protobuf list's length. So a list is
//! surveyed first. What the survey finds is kept up to a budget; the rest is scanned again.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::scan::Scan;
use super::scope::{Narrowing, Scope};
use super::{ReadError, Reads, Renderer, Target, admit, want};
use crate::api::options::{At, ListOptions, Params};
use crate::api::status::Status;
use crate::api::token::Token;
use crate::catalog::Served;
use crate::codec::ListMeta;
use crate::store::mirror::{Entry, Term};
use crate::store::origin::etcd::{Key, KeyRange};
use crate::store::router::{Query, Shape, Source, Trace};

const KEPT_BYTES: usize = 8 << 20;

pub struct Listing {
    pub meta: ListMeta,
    /// The length of all items, if the renderer needs it in advance.
    pub items_len: usize,
    kept: Vec<Arc<Entry>>,
    rest: Scan,
    /// Set if the mirror answers, to count the list when it ends.
    counted: Option<Arc<Served>>,
    _permit: OwnedSemaphorePermit,
}

struct Survey {
    kept: Vec<Arc<Entry>>,
    /// Continues after `kept`.
    rest: Scan,
    items_len: usize,
    /// The key at which the limit was reached, if it was.
    last: Option<Key>,
}

impl Reads {
    /// `measure` is the renderer of a format that needs the items' length before the items.
    pub async fn list(
        &self,
        target: &Target,
        params: &Params,
        measure: Option<&Renderer>,
        trace: &mut Trace,
    ) -> Result<Listing, ReadError> {
        self.check_selectors(params)?;
        let mut options = params.list(&target.served.resource)?;
        let scope = Scope::new(target, std::mem::take(&mut options.selection))?;
        let permit = admit(&self.lists, "lists")?;
        let listing = self
            .open_list(scope, &options, measure, permit, trace)
            .await;
        trace.record(&target.served.metrics, listing.is_ok());
        listing.map_err(|error| match options.start {
            Some(start) if error.is_compacted() => Status::expired_token(
                Token {
                    revision: None,
                    start,
                }
                .encode(),
            )
            .into(),
            _ => error,
        })
    }

    async fn open_list(
        &self,
        scope: Arc<Scope>,
        options: &ListOptions,
        measure: Option<&Renderer>,
        permit: OwnedSemaphorePermit,
        trace: &mut Trace,
    ) -> Result<Listing, ReadError> {
        let shape = if options.limit.is_some() && scope.selection.is_empty() {
            Shape::Page
        } else {
            Shape::Scan
        };
        let query = Query {
            want: want(options.at),
            shape,
            continued: options.start.is_some(),
        };
        let source = self.router.open(query, trace).await?;
        let from_mirror = matches!(source, Source::Mirror(_));
        let limit = options
            .limit
            .filter(|_| !(from_mirror && options.cache_ignores_limit));
        let range = options
            .start
            .as_deref()
            .map_or_else(|| scope.range.clone(), |start| scope.resumed_at(start));

        let scan = Scan::new(self, &source, scope.clone(), range.clone(), limit);
        let Survey {
            kept,
            rest,
            items_len,
            last,
        } = survey(scan, limit.is_some(), measure).await?;
        let end = last.as_ref().map(Key::successor).or(range.end);
        rest.check_covered(
            &source,
            &KeyRange {
                start: range.start,
                end,
            },
        )?;

        let mut meta = ListMeta {
            resource_version: source.revision().0,
            continue_token: None,
            remaining: None,
            shard: scope.selection.shard.as_ref().map(ToString::to_string),
        };
        if let Some(last) = last {
            let after = scope.range.after(&last);
            let remaining = match (&source, rest.narrowing) {
                // kube-apiserver has this index too, for its latest state, and looks no further.
                (Source::Mirror(snapshot), Some(Narrowing::Node(node)))
                    if !matches!(options.at, At::Exact(_)) =>
                {
                    let unreadable = snapshot.with_term(&after, Term::UNREADABLE);
                    snapshot
                        .with_term(&after, node)
                        .chain(unreadable)
                        .take(1)
                        .count()
                }
                _ => {
                    source
                        .count(
                            &after,
                            if scope.selection.is_empty() {
                                usize::MAX
                            } else {
                                1
                            },
                        )
                        .await?
                }
            };
            if remaining > 0 {
                let start = scope.token_start(&after.start, options.start.is_some());
                meta.continue_token = Some(
                    Token {
                        revision: Some(meta.resource_version),
                        start,
                    }
                    .encode(),
                );
                meta.remaining = scope.selection.is_empty().then_some(remaining as i64);
            }
        }
        let counted = from_mirror.then(|| scope.target.served.clone());
        Ok(Listing {
            meta,
            items_len,
            kept,
            rest,
            counted,
            _permit: permit,
        })
    }
}

async fn survey(
    mut scan: Scan,
    limited: bool,
    measure: Option<&Renderer>,
) -> Result<Survey, ReadError> {
    let (mut kept, mut kept_bytes, mut rest) = (Vec::new(), 0, None);
    let (mut items_len, mut last) = (0, None);
    while rest.is_none() || limited || measure.is_some() {
        let page = scan.next().await?;
        let Some(newest) = page.last() else { break };
        last = (scan.wanted == 0).then(|| newest.key.clone());
        if let Some(renderer) = measure {
            items_len += page
                .iter()
                .map(|entry| renderer.list_item_len(entry))
                .sum::<Result<usize, _>>()?;
        }
        if rest.is_none() {
            kept_bytes += page.iter().map(|entry| entry.size()).sum::<usize>();
            kept.extend(page);
            rest = (kept_bytes > KEPT_BYTES).then(|| scan.clone());
        }
    }
    Ok(Survey {
        kept,
        rest: rest.unwrap_or(scan),
        items_len,
        last,
    })
}

impl Listing {
    /// The next items. An empty page is the end.
    pub async fn next(&mut self) -> Result<Vec<Arc<Entry>>, ReadError> {
        if !self.kept.is_empty() {
            return Ok(std::mem::take(&mut self.kept));
        }
        let page = self.rest.next().await?;
        if let Some(served) = self.counted.take_if(|_| page.is_empty()) {
            let index = match self.rest.narrowing {
                Some(Narrowing::Node(_)) => "f:spec.nodeName",
                Some(Narrowing::Label(_)) => "label",
                None => "",
            };
            served
                .metrics
                .listed(index, self.rest.fetched, self.rest.matched);
        }
        Ok(page)
    }
}
