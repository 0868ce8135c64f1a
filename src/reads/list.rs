//! Lists: what must be known before the first byte, and then the items, streamed.
//!
//! A continue token precedes the items, and so does a protobuf list's length.

use std::sync::Arc;

use super::matches::{Matches, NoRoom, Search, Survey};
use super::remainders::Remainders;
use super::scope::{Narrowing, Scope};
use super::{ReadError, Reads, Renderer, Room, Target, want};
use crate::api::accept::{Form, Format};
use crate::api::options::{At, ListOptions, Params};
use crate::api::status::Status;
use crate::api::token::Token;
use crate::codec::ListMeta;
use crate::metrics::INDEXES;
use crate::store::{Entry, Query, Shape, Source, Term, Trace};

/// One list, or one page of it, all at the revision in `meta`.
pub struct Listing {
    pub meta: ListMeta,
    /// The length of all items, if they are etcd's and it was asked for.
    measured: Option<usize>,
    /// The stored size of the objects, if they are the mirror's.
    pub mirrored_bytes: usize,
    pub(super) matches: Matches,
}

impl Reads {
    /// `measure` is a form in which the items' length is needed before the items.
    pub async fn list(
        &self,
        target: &mut Target,
        params: &Params,
        measure: Option<Form>,
        room: &Room,
        trace: &mut Trace,
    ) -> Result<Listing, ReadError> {
        self.check_selectors(params)?;
        let parse = |target: &Target| {
            let mut options = params.list(&target.served.resource)?;
            let scope = self.scope(target, std::mem::take(&mut options.selection), room)?;
            Ok::<_, ReadError>((options, scope))
        };
        let (mut options, mut scope) = parse(target)?;
        self.take_seat(room.ticket(), true).await?;
        let listing = async {
            loop {
                let source = target
                    .served
                    .store
                    .read(query(&options, &scope), trace)
                    .await?;
                if self.refresh(target, &source).await? {
                    (options, scope) = parse(target)?;
                }
                match self
                    .open_list(source, &scope, &options, measure, room)
                    .await?
                {
                    Ok((meta, survey)) => {
                        return Ok(Listing {
                            meta,
                            measured: survey.items_len,
                            mirrored_bytes: survey.mirrored_bytes,
                            matches: survey.matches,
                        });
                    }
                    Err(NoRoom(bytes)) => room.wait(bytes).await,
                }
            }
        };
        let listing: Result<_, ReadError> = listing.await;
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
        source: Source,
        scope: &Arc<Scope>,
        options: &ListOptions,
        measure: Option<Form>,
        room: &Room,
    ) -> Result<Result<(ListMeta, Survey), NoRoom>, ReadError> {
        let (served, from_mirror) = (&scope.target.served, source.snapshot().is_some());
        let start = options.start.as_deref();
        // What etcd sends is not kept, so it cannot be measured later.
        let renderer = measure
            .filter(|_| !from_mirror)
            .map(|form| self.renderer(served, form));
        let search = Search {
            scope,
            range: &start.map_or_else(|| scope.range.clone(), |start| scope.resumed_at(start)),
            limit: options
                .limit
                .filter(|_| !(from_mirror && options.cache_ignores_limit)),
            measure: renderer.as_ref(),
        };
        let survey = match self.survey(&source, search, room).await? {
            Ok(survey) => survey,
            Err(no_room) => return Ok(Err(no_room)),
        };
        if from_mirror {
            let [none, node, label] = INDEXES;
            let index = match survey.narrowing {
                Some(Narrowing::Node(_)) => node,
                Some(Narrowing::Label(_)) => label,
                None => none,
            };
            served.metrics.listed(index, survey.fetched, survey.matched);
        }
        Ok(Ok((
            meta(&source, scope, options, &survey, &self.remainders).await?,
            survey,
        )))
    }
}

fn query(options: &ListOptions, scope: &Scope) -> Query {
    let is_page = options.limit.is_some() && scope.selection.is_empty();
    Query {
        want: want(options.at),
        shape: if is_page { Shape::Page } else { Shape::Scan },
        continued: options.start.is_some(),
    }
}

async fn meta(
    source: &Source,
    scope: &Scope,
    options: &ListOptions,
    survey: &Survey,
    remainders: &Remainders,
) -> Result<ListMeta, ReadError> {
    let mut meta = ListMeta {
        resource_version: source.revision().0,
        continue_token: None,
        remaining: None,
        shard: scope.selection.shard.as_ref().map(ToString::to_string),
    };
    let Some(last) = &survey.last else {
        return Ok(meta);
    };
    let after = scope.range.after(last);
    let remaining = match (source.snapshot(), survey.narrowing) {
        // kube-apiserver has this index too, for its latest state, and looks no further.
        (Some(snapshot), Some(Narrowing::Node(node))) if !matches!(options.at, At::Exact(_)) => {
            let unreadable = snapshot.with_term(&after, Term::UNREADABLE);
            snapshot
                .with_term(&after, node)
                .chain(unreadable)
                .take(1)
                .count()
        }
        (Some(snapshot), _) if scope.selection.is_empty() => {
            let first = survey.matches.kept().flatten().next();
            remainders.count(snapshot, first, survey.matched, &after)
        }
        _ if scope.selection.is_empty() => source.count(&after, usize::MAX).await?,
        _ => source.count(&after, 1).await?,
    };
    if remaining > 0 {
        let start = scope.token_start(&after.start, options.start.is_some());
        let revision = Some(meta.resource_version);
        meta.continue_token = Some(Token { revision, start }.encode());
        meta.remaining = scope.selection.is_empty().then_some(remaining as i64);
    }
    Ok(meta)
}

impl Listing {
    /// The length of all items, if the renderer's format needs it before them. Ask before taking any.
    pub async fn items_len(&self, renderer: &mut Renderer) -> Result<usize, ReadError> {
        let mut len = self.measured.unwrap_or(0);
        if self.measured.is_none() && renderer.format() == Format::Protobuf {
            for page in self.matches.kept() {
                len += renderer.items_len(page).await?;
            }
        }
        Ok(len)
    }

    /// The next items. An empty page is the end.
    pub async fn next(&mut self) -> Result<Vec<Arc<Entry>>, ReadError> {
        self.matches.next().await
    }
}
