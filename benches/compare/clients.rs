//! The rows for what client-go and kubectl really ask: gzip, pages, tables and metadata.

use std::io::Read;
use std::time::Duration;

use flate2::read::GzDecoder;
use futures_util::future::join_all;
use memchr::memmem;
use support::{Http, PROTOBUF};

use crate::bench::{Bench, Server};
use crate::client::{self, LISTS, cpu, get, warm_cpu};
use crate::pods::ALL;

pub const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";
const METADATA: &str = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata";

pub fn gzip(server: &Server, media: &str) -> Http {
    server.http.accept(media).header("accept-encoding", "gzip")
}

pub async fn first_list(_: &Bench, server: &Server) -> Duration {
    cpu(server, 1, async || get(&gzip(server, PROTOBUF), ALL).await).await
}

pub async fn list(_: &Bench, server: &Server) -> Duration {
    warm_cpu(server, LISTS, async || {
        get(&gzip(server, PROTOBUF), ALL).await
    })
    .await
}

pub async fn list_size(_: &Bench, server: &Server) -> u64 {
    get(&gzip(server, PROTOBUF), ALL).await as u64
}

async fn rewrite_a_hundredth(bench: &Bench) {
    let chosen = fastrand::choose_multiple(0..bench.pods, bench.pods as usize / 100);
    let pods = chosen.into_iter().map(|index| bench.template.copy(index));
    bench.etcd.put_all(pods).await;
}

/// Following the writes is not counted.
pub async fn list_after_writes(bench: &Bench, server: &Server) -> Duration {
    let mut spent = Duration::ZERO;
    for _ in 0..LISTS {
        rewrite_a_hundredth(bench).await;
        get(&server.http, &format!("{ALL}?limit=1")).await;
        spent += first_list(bench, server).await;
    }
    spent / LISTS
}

/// kube-apiserver needs a second or two for each, so it is only ten.
pub async fn lists_at_once(bench: &Bench, server: &Server) -> Duration {
    rewrite_a_hundredth(bench).await;
    let http = gzip(server, PROTOBUF);
    cpu(server, 1, async || {
        join_all((0..10).map(|_| get(&http, ALL))).await
    })
    .await
}

/// Follows the continue tokens, which come before the items in every form.
pub async fn pages(pods: u32, http: &Http) {
    let (mut token, mut count) = (Some(String::new()), 0);
    while let Some(after) = token {
        let reply = http.get(&format!("{ALL}?limit=500&continue={after}")).await;
        let mut start = [0; 512];
        let inflated = GzDecoder::new(&reply.success().body[..]).read_exact(&mut start);
        inflated.expect("a gzip reply");
        token = memmem::find(&start, b"eyJ2Ijoi").map(|at| {
            let is_base64 = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
            let token = start[at..].iter().take_while(is_base64);
            token.map(|&byte| char::from(byte)).collect()
        });
        count += 1;
    }
    assert_eq!(count, pods.div_ceil(500));
}

async fn paged(bench: &Bench, server: &Server, media: &str) -> Duration {
    let http = gzip(server, media);
    warm_cpu(server, 3, async || pages(bench.pods, &http).await).await
}

pub async fn protobuf_pages(bench: &Bench, server: &Server) -> Duration {
    paged(bench, server, PROTOBUF).await
}

pub async fn json_pages(bench: &Bench, server: &Server) -> Duration {
    paged(bench, server, "application/json").await
}

pub async fn first_table_pages(bench: &Bench, server: &Server) -> Duration {
    cpu(server, 1, async || {
        pages(bench.pods, &gzip(server, TABLE)).await
    })
    .await
}

/// Each comes a second after the last, or the quicker server would find that no age has changed.
pub async fn table_pages(bench: &Bench, server: &Server) -> Duration {
    let http = gzip(server, TABLE);
    warm_cpu(server, 3, async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        pages(bench.pods, &http).await
    })
    .await
}

/// The age of a new pod changes each second, and that of an old one each hour or each day.
pub async fn table_pages_of_old_pods(bench: &Bench, server: &Server) -> Duration {
    let pods = (0..bench.pods).map(|index| bench.template.old_copy(index));
    bench.etcd.put_all(pods).await;
    bench.settle().await;
    table_pages(bench, server).await
}

pub async fn metadata_pages(bench: &Bench, server: &Server) -> Duration {
    paged(bench, server, &metadata_list()).await
}

pub fn metadata_list() -> String {
    format!("{METADATA}List;g=meta.k8s.io;v=v1")
}

async fn streamed(server: &Server, media: &str) -> Duration {
    let http = server.http.accept(media);
    cpu(server, LISTS / 2, async || {
        client::streaming_list(&http, ALL).await
    })
    .await
}

pub async fn streaming_list(_: &Bench, server: &Server) -> Duration {
    streamed(server, PROTOBUF).await
}

pub async fn streaming_metadata(_: &Bench, server: &Server) -> Duration {
    streamed(server, &format!("{METADATA};g=meta.k8s.io;v=v1")).await
}

async fn selected(server: &Server, query: &str) -> Duration {
    warm_cpu(server, 100, async || {
        get(&server.http, &format!("{ALL}?{query}")).await
    })
    .await
}

pub async fn by_field(_: &Bench, server: &Server) -> Duration {
    selected(server, "fieldSelector=status.phase!=Running").await
}

pub async fn by_missing_label(_: &Bench, server: &Server) -> Duration {
    selected(server, "labelSelector=!app").await
}

/// kube-apiserver has no such selector, so its users filter the whole list.
pub async fn by_path(bench: &Bench, server: &Server) -> Duration {
    match bench.is_reference(server) {
        true => cpu(server, 3, async || get(&server.http, ALL).await).await,
        false => {
            selected(
                server,
                "fieldSelector=.status.containerStatuses[*].restartCount%3E0",
            )
            .await
        }
    }
}
