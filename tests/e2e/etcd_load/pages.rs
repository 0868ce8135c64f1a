//! What a start and a digest round ask of etcd, read off the wire, since etcd's log is sampled.

use std::collections::HashMap;
use std::sync::mpsc::{Sender, channel};

use prost::Message;
use support::{Etcd, Sidecar};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::common::{config, store_all};

/// A RangeResponse. Few other replies decode as one, and those count for next to nothing.
#[derive(Message)]
struct Page {
    #[prost(message, repeated, tag = "2")]
    values: Vec<()>,
    /// How many keys etcd walked.
    #[prost(int64, tag = "4")]
    count: i64,
}

/// The size of a reply, and its count.
type Seen = (usize, i64);

/// Passes etcd's HTTP/2 frames on, and tells of each page before its client has all of it.
async fn tap(client: TcpStream, etcd: TcpStream, seen: Sender<Seen>) -> std::io::Result<()> {
    client.set_nodelay(true)?;
    etcd.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.into_split();
    let (mut from_etcd, mut to_etcd) = etcd.into_split();
    let replies = async {
        let mut streams = HashMap::<_, Vec<u8>>::new();
        loop {
            let mut frame = vec![0; 9];
            from_etcd.read_exact(&mut frame).await?;
            let len = u32::from_be_bytes([0, frame[0], frame[1], frame[2]]);
            frame.resize(9 + len as usize, 0);
            from_etcd.read_exact(&mut frame[9..]).await?;
            let (kind, stream) = (frame[3], frame[5..9].to_vec());
            if kind == 0 {
                streams
                    .entry(stream)
                    .or_default()
                    .extend_from_slice(&frame[9..]);
            } else if kind == 1
                && let Some(reply) = streams.remove(&stream)
                && let Ok(page) = Page::decode(&reply[5..])
            {
                _ = seen.send((reply.len(), page.count));
            }
            to_client.write_all(&frame).await?;
        }
    };
    tokio::select! {
        outcome = replies => outcome,
        outcome = tokio::io::copy(&mut from_client, &mut to_etcd) => outcome.map(drop),
    }
}

/// The pages of a start, and those of one digest round.
async fn start_and_round(etcd: &Etcd) -> [Vec<Seen>; 2] {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, (seen, pages)) = (
        format!("http://{}", listener.local_addr().unwrap()),
        channel(),
    );
    let mut taps = JoinSet::new();
    let relay = async {
        loop {
            let (client, _) = listener.accept().await.unwrap();
            let etcd = TcpStream::connect(etcd.address()).await.unwrap();
            taps.spawn(tap(client, etcd, seen.clone()));
        }
    };
    let run = async {
        let sidecar = Sidecar::on(url).start().await;
        let start = pages.try_iter().collect();
        let check = ["check", "--server", &sidecar.url("grpc")];
        support::run(support::watchcache(&check), "")
            .await
            .success();
        [start, pages.try_iter().collect()]
    };
    tokio::select! {
        pages = run => pages,
        () = relay => unreachable!(),
    }
}

#[tokio::test]
async fn no_page_is_heavy_when_large_values_follow_small_ones() {
    let etcd = Etcd::start().await;
    store_all(&etcd, (0..3000).map(config)).await;
    for index in 0..100 {
        etcd.store(&config(format!("large-{index}")).size(1_400_000))
            .await;
    }
    for pages in start_and_round(&etcd).await {
        let sizes = pages.iter().map(|(size, _)| *size);
        println!("the heaviest page has {:?} bytes", sizes.clone().max());
        assert!(sizes.clone().sum::<usize>() > 140_000_000 && sizes.max() < Some(64 << 20));
    }
}

#[tokio::test]
async fn etcd_walks_each_key_no_more_often_when_there_are_ten_times_as_many() {
    let mut walks = Vec::new();
    for keys in [10_000, 100_000] {
        let etcd = Etcd::start().await;
        let small = |i| (format!("/registry/small/{:02}/key-{i}", i % 100), vec![]);
        etcd.put_all((0..keys).map(small)).await;
        let each = |pages: Vec<Seen>| {
            pages.iter().map(|(_, count)| *count).sum::<i64>() as f64 / f64::from(keys)
        };
        walks.push(start_and_round(&etcd).await.map(each));
    }
    println!("walks of each key, in a start and in a round: {walks:.1?}");
    for (few, many) in walks[0].into_iter().zip(walks[1]) {
        assert!(few >= 1.0 && many <= few * 1.5);
    }
}
