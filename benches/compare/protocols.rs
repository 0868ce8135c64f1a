//! What the same list costs watchcache in other protocols and encodings.

use futures_util::future::join_all;
use prost::Message;
use support::{ADMIN, Http, PROTOBUF};
use watchcache::proto::v1::ListRequest;

use crate::bench::{Bench, Server};
use crate::client::{LISTS, cpu, drain, get, warm_cpu};
use crate::clients;
use crate::pods::ALL;
use crate::report::{self, Comparison};

pub async fn run(bench: &Bench) {
    eprintln!("Measuring: protocols");
    report::table(
        ["Repeated JSON list", "watchcache", "Plain HTTP/1.1"],
        &measure(bench).await,
    );
    crowd(bench).await;
}

pub async fn measure(bench: &Bench) -> Vec<Comparison> {
    let (running, server) = bench.sidecar(&[]).await;
    let length = get(&server.http, ALL).await;
    let plain = warm_cpu(&server, LISTS, async || get(&server.http, ALL).await).await;
    let mut rows = Vec::new();
    let mut row = |name, cost| rows.push(Comparison::new(name, cost, plain));

    let http2 = server.http.http2();
    row(
        "HTTP/2",
        warm_cpu(&server, LISTS, async || {
            assert_eq!(get(&http2, ALL).await, length)
        })
        .await,
    );

    let grpc = Http::new(&running.url("grpc"))
        .trust(&bench.api.pki.ca())
        .http2()
        .token(ADMIN)
        .header("content-type", "application/grpc");
    let message = ListRequest {
        resource: "pods".into(),
        ..ListRequest::default()
    }
    .encode_to_vec();
    let frame = [&[0, 0, 0, 0, message.len() as u8], &message[..]].concat();
    let call = async || {
        assert!(
            drain(
                grpc.request("POST", "/watchcache.v1.WatchCache/List")
                    .body(frame.clone())
            )
            .await
                > length
        )
    };
    row("gRPC", warm_cpu(&server, LISTS, call).await);

    let pretty = format!("{ALL}?pretty=true");
    row(
        "Indented, as for curl",
        warm_cpu(&server, 3, async || {
            assert!(get(&server.http, &pretty).await > length)
        })
        .await,
    );
    let gzip = server.http.header("accept-encoding", "gzip");
    row(
        "gzip",
        warm_cpu(&server, 3, async || assert!(get(&gzip, ALL).await < length)).await,
    );
    rows
}

/// Informers that restart together. With nothing cached, they share one compression.
async fn crowd(bench: &Bench) {
    const INFORMERS: usize = 100;
    let lists = async |server: &Server, count| {
        let http = clients::gzip(server, PROTOBUF);
        cpu(server, 1, async || {
            join_all((0..count).map(|_| get(&http, ALL))).await
        })
        .await
    };
    let (running, server) = bench.sidecar(&[]).await;
    let one = lists(&server, 1).await;
    drop(running);
    let (_running, server) = bench.sidecar(&[]).await;
    let (first, again) = (
        lists(&server, INFORMERS).await,
        lists(&server, INFORMERS).await,
    );
    let rows = [
        Comparison::new("Nothing is cached", first, one),
        Comparison::new("All is cached, and is only sent", again, one),
    ];
    report::table(
        [
            "Protobuf lists with gzip",
            "100 at once",
            "One, with nothing cached",
        ],
        &rows,
    );
}
