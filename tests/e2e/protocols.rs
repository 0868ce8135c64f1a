//! One watch of pods on each of the three protocols, for tests that must hold on all of them.

use etcd_client::{Client, WatchOptions, WatchStream};
use support::{Sidecar, Stream, within};
use tonic::Streaming;
use tonic::transport::Channel;
use watchcache::proto::v1::watch_cache_client::WatchCacheClient;
use watchcache::proto::v1::{WatchRequest, WatchResponse};

use crate::common::{PODS, revision_of, watch_from};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Protocol {
    Http,
    Grpc,
    Etcd,
}

pub const ALL: [Protocol; 3] = [Protocol::Http, Protocol::Grpc, Protocol::Etcd];

pub enum Watch {
    Http(Stream),
    Grpc(Streaming<WatchResponse>),
    Etcd(WatchStream),
}

pub async fn grpc(sidecar: &Sidecar) -> WatchCacheClient<Channel> {
    let channel = Channel::from_shared(sidecar.url("grpc")).unwrap();
    WatchCacheClient::new(channel.connect().await.unwrap())
}

impl Protocol {
    /// On a connection of its own. With `node`, the pods of that node, which the etcd port can tell
    /// only by their namespace being named the same.
    pub async fn watch(self, sidecar: &Sidecar, node: Option<&str>, after: i64) -> Watch {
        let selector = node.map_or(String::new(), |node| format!("spec.nodeName={node}"));
        match self {
            Self::Http => {
                let path = format!("{}&fieldSelector={selector}", watch_from(PODS, after));
                Watch::Http(sidecar.http().watch(&path).await)
            }
            Self::Grpc => {
                let request = WatchRequest {
                    resource: "pods".into(),
                    field_selector: selector,
                    resource_version: after.to_string(),
                    ..WatchRequest::default()
                };
                Watch::Grpc(
                    grpc(sidecar)
                        .await
                        .watch(request)
                        .await
                        .unwrap()
                        .into_inner(),
                )
            }
            Self::Etcd => {
                let client = Client::connect([sidecar.url("etcd")], None).await.unwrap();
                let folder = node.map_or(String::new(), |node| format!("{node}/"));
                let options = WatchOptions::new()
                    .with_prefix()
                    .with_prev_key()
                    .with_start_revision(after + 1);
                let mut watcher = client.watch_client().max_decoding_message_size(usize::MAX);
                let stream = watcher.watch(format!("/registry/pods/{folder}"), Some(options));
                Watch::Etcd(stream.await.unwrap())
            }
        }
    }
}

impl Watch {
    /// The revisions of the next `count` events.
    pub async fn revisions(&mut self, count: usize) -> Vec<i64> {
        let mut revisions = Vec::new();
        while revisions.len() < count {
            match self {
                Self::Http(stream) => revisions.push(revision_of(&stream.event().await["object"])),
                Self::Grpc(stream) => {
                    let event = within("an event", stream.message()).await.unwrap().unwrap();
                    revisions.push(event.resource_version.parse().unwrap());
                }
                Self::Etcd(stream) => {
                    let reply = within("a reply", stream.message()).await.unwrap().unwrap();
                    assert!(!reply.canceled(), "{reply:?}");
                    revisions.extend(
                        reply
                            .events()
                            .iter()
                            .map(|event| event.kv().unwrap().mod_revision()),
                    );
                }
            }
        }
        revisions
    }
}
