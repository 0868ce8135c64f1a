//! Reads one list or object, as it is now or as it was.

use anyhow::ensure;
use tonic::Streaming;

use crate::cli::remote::past::{self, Past};
use crate::cli::remote::print::Printer;
use crate::cli::remote::select::Target;
use crate::client::Client;
use crate::proto::v1::{Item, ListResponse};

pub struct Source {
    pub client: Client,
    pub past: Option<Past>,
}

/// An answer that has begun.
pub enum Answer {
    Object(Option<Box<Item>>),
    List(Box<Streaming<ListResponse>>),
}

impl Source {
    pub async fn open(&self, target: &Target, printer: &Printer) -> anyhow::Result<Answer> {
        let client = &self.client;
        if let Some(past) = &self.past {
            return look_back(past, target, printer).await;
        }
        if let Some(name) = &target.name {
            let mut request = target.query.get(name);
            (request.encoding, request.with_storage) = printer.wanted();
            let reply = client.stub().get(client.request(request)?).await;
            let item = reply.map_err(client.failed())?.into_inner().item;
            return Ok(Answer::Object(item.map(Box::new)));
        }
        let request = client.request(printer.list_request(target))?;
        let reply = client.stub().list(request).await.map_err(client.failed())?;
        Ok(Answer::List(Box::new(reply.into_inner())))
    }

    /// The next items. One object has no revision of a list.
    pub async fn next(&self, answer: &mut Answer) -> anyhow::Result<Option<ListResponse>> {
        Ok(match answer {
            Answer::List(parts) => parts.message().await.map_err(self.client.failed())?,
            Answer::Object(item) => item.take().map(|item| ListResponse {
                items: vec![*item],
                ..ListResponse::default()
            }),
        })
    }

    /// With `--at`, a sentence on the revision of each etcd that holds a target.
    pub fn moments(&self, targets: &[Target]) -> anyhow::Result<Vec<String>> {
        let Some(past) = &self.past else {
            return Ok(Vec::new());
        };
        let mut etcds = Vec::from_iter(targets.iter().map(|it| past.etcd_of(&it.resource)));
        etcds.sort_unstable();
        etcds.dedup();
        ensure!(
            etcds.len() == 1 || !past.is_revision(),
            "these resources are in different etcds, each with revisions of its own; give --at a time or a duration"
        );
        let sentence = |etcd| {
            let (revision, reach) = (past.revision(etcd)?, past::reach(&past.point(etcd)?.reach));
            Ok(format!("This was at revision {revision}. {reach}"))
        };
        etcds.into_iter().map(sentence).collect()
    }
}

/// A get cannot name an exact revision, so one object is a list with a selector on its name.
async fn look_back(past: &Past, target: &Target, printer: &Printer) -> anyhow::Result<Answer> {
    let (names, etcd) = (&target.resource, past.etcd_of(&target.resource));
    let revision = past.revision(etcd)?;
    let parts = past.list(printer.list_request(target), revision).await;
    let mut parts = parts.map_err(|error| past.explain(error, names))?;
    let Some(name) = &target.name else {
        return Ok(Answer::List(Box::new(parts)));
    };
    let mut items = Vec::new();
    while let Some(part) = parts.message().await.map_err(past.client.failed())? {
        items.extend(part.items);
    }
    let (plural, reach) = (&names.plural, past::reach(&past.point(etcd)?.reach));
    ensure!(
        !items.is_empty(),
        "{plural} {name:?} not found at revision {revision}. {reach}"
    );
    Ok(Answer::Object(items.pop().map(Box::new)))
}
