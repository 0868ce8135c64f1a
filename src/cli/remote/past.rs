//! What `changes`, `get --at` and `export` share: finding a moment, listing at it, and saying how
//! far back history reaches.

use anyhow::{Context, anyhow};
use tonic::Streaming;
use tonic::transport::Channel;

use super::resolve::qualified;
use super::server::read;
use crate::cli::terminal::printable;
use crate::client::{self, Client, ErrorKind};
use crate::inspect::history::Reach;
use crate::inspect::past::{Located, Moment, PastResource, Point};
use crate::inspect::resources::Names;
use crate::proto::v1::past_client::PastClient;
use crate::proto::v1::{ListRequest, ListResponse, LocateRequest};

/// The parser of `--at`.
pub fn moment(text: &str) -> Result<Moment, &'static str> {
    Some(text.parse()?)
        .filter(|moment| *moment != Moment::Revision(0))
        .ok_or("revisions begin at 1")
}

/// A line on standard error.
pub fn say(text: &str) {
    eprintln!("{}", printable(text));
}

/// One moment of one server.
pub struct Past {
    pub client: Client,
    /// `None` is now.
    pub moment: Option<Moment>,
    pub located: Located,
}

impl Past {
    /// `namespace` is where the caller means to look, or empty.
    pub async fn locate(
        client: Client,
        moment: Option<Moment>,
        namespace: &str,
    ) -> anyhow::Result<Self> {
        let request = client.request(LocateRequest {
            at: moment.map(|at| at.to_string()).unwrap_or_default(),
            namespace: namespace.into(),
        })?;
        let located: Located = read(&client, stub(&client).locate(request).await)?;
        if located.points.iter().flatten().any(|it| !it.is_current) {
            say(
                "warning: the sidecar is behind etcd, or cannot reach it; the latest changes may be missing",
            );
        }
        for group in &located.unreadable_groups {
            say(&format!(
                "warning: a CRD of {group} cannot be read, so its objects are not seen"
            ));
        }
        Ok(Self {
            client,
            moment,
            located,
        })
    }

    pub fn names(&self) -> Vec<Names> {
        Vec::from_iter(self.located.resources.iter().map(|it| it.names.clone()))
    }

    pub fn resource(&self, group: &str, plural: &str) -> Option<&PastResource> {
        let mut all = self.located.resources.iter();
        all.find(|it| it.names.group == group && it.names.plural == plural)
    }

    /// The number of the etcd that holds a resource.
    pub fn etcd_of(&self, names: &Names) -> usize {
        let resource = self.resource(&names.group, &names.plural);
        resource.map_or(0, |resource| resource.etcd)
    }

    pub fn point(&self, etcd: usize) -> anyhow::Result<&Point> {
        let point = self.located.points.get(etcd).and_then(Option::as_ref);
        point.context("the mirror of an etcd of --etcd-servers-overrides is not ready")
    }

    /// Whether the moment is a revision, which means something in only one etcd.
    pub fn is_revision(&self) -> bool {
        matches!(self.moment, Some(Moment::Revision(_)))
    }

    /// The moment's revision in one etcd.
    pub fn revision(&self, etcd: usize) -> anyhow::Result<i64> {
        let Point { at, reach, .. } = self.point(etcd)?;
        at.ok_or_else(|| anyhow!(too_short(reach)))
    }

    /// Opens `request` as it would have been answered at `revision`.
    pub async fn list(
        &self,
        request: ListRequest,
        revision: i64,
    ) -> Result<Streaming<ListResponse>, client::Error> {
        let request = self.client.request(ListRequest {
            resource_version: revision.to_string(),
            resource_version_match: "Exact".into(),
            ..request
        })?;
        let reply = stub(&self.client).list(request).await;
        Ok(reply.map_err(self.client.failed())?.into_inner())
    }

    /// Puts a list's error in the terms of looking back.
    pub fn explain(&self, error: client::Error, names: &Names) -> anyhow::Error {
        match (error.kind(), self.point(self.etcd_of(names))) {
            (ErrorKind::Expired, Ok(point)) => anyhow!(too_short(&point.reach)),
            (ErrorKind::TooNew, Ok(point)) => anyhow!(too_new(&point.reach)),
            (ErrorKind::NotFound, _) => {
                let name = qualified(&names.plural, &names.group);
                anyhow!("there was no resource {name} then")
            }
            _ => error.into(),
        }
    }
}

pub fn stub(client: &Client) -> PastClient<Channel> {
    PastClient::new(client.channel()).max_decoding_message_size(usize::MAX)
}

pub fn reach(reach: &Reach) -> String {
    let (oldest, newest) = (reach.oldest_revision, reach.revision);
    match (&reach.since, reach.oldest_in_backup) {
        (_, Some(first)) => {
            format!("The backup's history reaches from revision {first} to {newest}.")
        }
        (Some(time), _) => {
            format!("History reaches from revision {oldest} to {newest}, and back to {time}.")
        }
        _ => format!("History reaches from revision {oldest} to {newest}."),
    }
}

/// Why a moment is out of reach, and what would help.
pub fn too_short(held: &Reach) -> String {
    let advice = match held.oldest_in_backup {
        Some(_) => "etcd had compacted the rest; serve an older backup.",
        None => {
            "It begins when the sidecar lists etcd, and is bounded by --history-age and --history-size. For anything older, serve a backup with --snapshot."
        }
    };
    format!("that is too long ago. {} {advice}", reach(held))
}

pub fn too_new(held: &Reach) -> String {
    format!("that revision has not been reached. {}", reach(held))
}
