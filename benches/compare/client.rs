//! The measuring client. It keeps nothing of what it reads, so that it is never the slow side.

use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use memchr::{memchr_iter, memmem};
use reqwest::{RequestBuilder, Response};
use support::{Http, PROTOBUF, within};

use crate::bench::{Bench, Server};

/// Enough for Go's collector, which runs every few lists, to be paid for at its usual rate.
pub const LISTS: u32 = 10;

async fn send(request: RequestBuilder) -> Response {
    let response = within("the head of an answer", request.send()).await;
    response
        .and_then(Response::error_for_status)
        .expect("a successful answer")
}

/// Reads an answer to its end, and returns its length.
pub async fn drain(request: RequestBuilder) -> usize {
    let (mut response, mut length) = (send(request).await, 0);
    while let Some(chunk) = response.chunk().await.expect("a whole answer") {
        length += chunk.len();
    }
    length
}

pub async fn get(http: &Http, path: &str) -> usize {
    drain(http.request("GET", path)).await
}

/// Reads a streaming list up to the bookmark that ends it.
pub async fn streaming_list(http: &Http, path: &str) {
    const END: &[u8] = b"k8s.io/initial-events-end";
    let query =
        "watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
    let mut response = send(http.request("GET", &format!("{path}?{query}"))).await;
    let mut tail = Vec::new();
    while memmem::find(&tail, END).is_none() {
        let chunk = response
            .chunk()
            .await
            .ok()
            .flatten()
            .expect("the end bookmark");
        tail.drain(..tail.len().saturating_sub(END.len()));
        tail.extend_from_slice(&chunk[chunk.len().saturating_sub(1024)..]);
    }
}

/// The server's CPU time for one run of `work`, as the mean of `times` runs.
pub async fn cpu<T>(server: &Server, times: u32, mut work: impl AsyncFnMut() -> T) -> Duration {
    let before = server.usage.cpu();
    for _ in 0..times {
        work().await;
    }
    (server.usage.cpu() - before) / times
}

/// The same, after one run that is not counted.
pub async fn warm_cpu<T>(
    server: &Server,
    times: u32,
    mut work: impl AsyncFnMut() -> T,
) -> Duration {
    work().await;
    cpu(server, times, work).await
}

/// A watch that only counts its events.
pub struct Watcher {
    response: Response,
    /// In protobuf, how much of an event has yet to come.
    missing: Option<usize>,
}

impl Watcher {
    pub async fn open(http: &Http, revision: i64, selector: &str) -> Self {
        let path =
            format!("/api/v1/pods?watch=1&resourceVersion={revision}&fieldSelector={selector}");
        let response = send(http.request("GET", &path)).await;
        let is_protobuf = response.headers()["content-type"]
            .as_bytes()
            .starts_with(PROTOBUF.as_bytes());
        Self {
            response,
            missing: is_protobuf.then_some(0),
        }
    }

    /// One for each selector, each on a connection of its own.
    pub async fn open_all(
        bench: &Bench,
        server: &Server,
        selectors: impl Iterator<Item = String>,
    ) -> Vec<Self> {
        let revision = bench.etcd.revision().await;
        let opening =
            selectors.map(async |selector| Self::open(&server.http, revision, &selector).await);
        stream::iter(opening).buffered(16).collect().await
    }

    /// Waits for at least one whole event, and says how many came.
    pub async fn events(&mut self) -> usize {
        loop {
            let chunk = within("an event", self.response.chunk())
                .await
                .ok()
                .flatten()
                .expect("an open watch");
            // Protobuf events are written one at a time, so each begins a chunk.
            if let Some(missing) = &mut self.missing {
                if *missing == 0 {
                    let (len, event) = chunk.split_first_chunk().expect("a frame");
                    assert!(event[2..].starts_with(b"MODIFIED"), "{chunk:?}");
                    *missing = u32::from_be_bytes(*len) as usize + len.len();
                }
                *missing -= chunk.len();
                match missing {
                    0 => return 1,
                    _ => continue,
                }
            }
            assert!(!chunk.starts_with(br#"{"type":"ERROR""#), "{chunk:?}");
            if let ended @ 1.. = memchr_iter(b'\n', &chunk).count() {
                return ended;
            }
        }
    }
}

/// Writes a pod, and waits until each of `watchers` has its event.
pub async fn deliver(bench: &Bench, pod: (String, Vec<u8>), watchers: &mut [Watcher]) {
    bench.etcd.put(pod.0, pod.1).await;
    let counts = join_all(watchers.iter_mut().map(Watcher::events)).await;
    assert!(counts.iter().all(|&count| count == 1));
}
