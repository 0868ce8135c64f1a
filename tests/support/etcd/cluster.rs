//! Three etcd members whose links to each other can be cut.

use super::{Etcd, EtcdBuilder, Membership, call};
use crate::{Port, Relay, eventually_some};

/// A running cluster.
pub struct Cluster {
    /// Its members.
    pub members: Vec<Etcd>,
    /// The relay through which the others reach each member.
    links: Vec<Relay>,
    ids: Vec<u64>,
}

impl EtcdBuilder {
    /// Starts three members, and waits until all of them serve.
    pub async fn start_cluster(self) -> Cluster {
        let peers = [(); 3].map(|()| Port::reserve());
        let links: Vec<_> = peers.iter().map(|peer| Relay::to(peer.address())).collect();
        let name = |index| format!("etcd-{index}");
        let entry = |(index, link): (usize, &Relay)| format!("{}={}", name(index), link.url());
        let cluster = links
            .iter()
            .enumerate()
            .map(entry)
            .collect::<Vec<_>>()
            .join(",");

        let mut members = Vec::new();
        for (index, peer) in peers.into_iter().enumerate() {
            let (advertised, cluster) = (links[index].url(), cluster.clone());
            let membership = Membership {
                name: name(index),
                peer,
                advertised,
                cluster,
            };
            members.push(self.spawn(membership, 1000).await);
        }
        let mut ids = Vec::new();
        for member in &mut members {
            member.ready().await;
            let status = call("status", member.client().status()).await;
            ids.push(
                status
                    .header()
                    .expect("etcd's replies have a header")
                    .member_id(),
            );
        }
        Cluster {
            members,
            links,
            ids,
        }
    }
}

impl Cluster {
    /// The members' client URLs, with commas between.
    pub fn urls(&self) -> String {
        self.members
            .iter()
            .map(Etcd::url)
            .collect::<Vec<_>>()
            .join(",")
    }

    /// The index of the leader, once member `asked` knows of one.
    pub async fn leader(&self, asked: usize) -> usize {
        eventually_some("etcd has a leader", async || {
            let leader = self.members[asked].client().status().await.ok()?.leader();
            self.ids.iter().position(|id| *id == leader)
        })
        .await
    }

    /// Cuts a member off from its peers, both ways. Clients still reach it.
    pub async fn isolate(&self, member: usize) {
        // A peer's relay serves both of the others, who name themselves in each request.
        for link in &self.links {
            link.ban(format!("X-Server-From: {:x}\r\n", self.ids[member]));
        }
        self.links[member].refuse().await;
    }

    /// Restores every link.
    pub fn heal(&self) {
        self.links.iter().for_each(Relay::heal);
    }
}
