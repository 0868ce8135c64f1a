//! One relayed connection, following the relay's rules in both directions.

use std::collections::HashSet;
use std::io;

use bytes::{Buf, BytesMut};
use memchr::memmem;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::Rules;
use super::backlog::Backlog;
use super::frame::{Frame, Kind, PREFACE};

const READ: usize = 64 * 1024;

/// Relays `client` until either side closes or the rules end it.
pub fn relay(mut client: TcpStream, rules: watch::Sender<Rules>) -> impl Future<Output = ()> {
    // Read on accepting, so that a cut which comes before the task first runs still counts.
    let first = rules.borrow().clone();
    async move {
        let (mut cuts, mut silences) = (rules.subscribe(), rules.subscribe());
        let life = async {
            tokio::select! {
                biased;
                _ = silences.wait_for(|now| first.faults.silent || now.silences != first.silences) => {}
                _ = carry(&mut client, &first, &rules) => return,
            }
            let _ = tokio::io::copy(&mut client, &mut tokio::io::sink()).await;
        };
        tokio::select! {
            biased;
            _ = cuts.wait_for(|now| now.cuts != first.cuts) => {}
            () = life => {}
        }
    }
}

async fn carry(
    client: &mut TcpStream,
    first: &Rules,
    rules: &watch::Sender<Rules>,
) -> io::Result<()> {
    let mut etcd = TcpStream::connect(first.target).await?;
    etcd.set_nodelay(true)?;
    client.set_nodelay(true)?;

    let mut opening = BytesMut::new();
    while opening.len() < PREFACE.len() && PREFACE.starts_with(&opening) {
        if client.read_buf(&mut opening).await? == 0 {
            return Ok(());
        }
    }
    let link = Link {
        rules,
        http2: opening.starts_with(PREFACE),
        watches: watch::Sender::default(),
    };
    if link.http2 {
        opening.advance(PREFACE.len());
        etcd.write_all(PREFACE).await?;
    }
    let ((from_client, to_client), (from_etcd, to_etcd)) = (client.split(), etcd.split());
    tokio::select! {
        result = link.requests(opening, from_client, to_etcd) => result,
        result = link.replies(from_etcd, to_client) => result,
    }
}

struct Link<'a> {
    rules: &'a watch::Sender<Rules>,
    http2: bool,
    /// The streams whose requests have not ended.
    watches: watch::Sender<HashSet<u32>>,
}

impl Link<'_> {
    async fn requests(
        &self,
        mut buffer: BytesMut,
        mut client: ReadHalf<'_>,
        mut etcd: WriteHalf<'_>,
    ) -> io::Result<()> {
        let mut rules = self.rules.subscribe();
        let mut latest = BytesMut::new();
        loop {
            let mut bytes = BytesMut::new();
            while let Some(frame) = Frame::take(&mut buffer, self.http2) {
                if frame.last {
                    self.watches
                        .send_if_modified(|open| open.remove(&frame.stream));
                } else if frame.kind == Kind::Headers {
                    self.watches
                        .send_if_modified(|open| open.insert(frame.stream));
                }
                bytes.unsplit(frame.bytes);
            }
            let fresh = !bytes.is_empty();
            if fresh {
                latest = bytes;
            }
            let contains = |text: &String| memmem::find(&latest, text.as_bytes()).is_some();
            if rules.borrow_and_update().faults.banned.iter().any(contains) {
                return Ok(());
            }
            if fresh {
                etcd.write_all(&latest).await?;
            }
            buffer.reserve(READ);
            tokio::select! {
                read = client.read_buf(&mut buffer) => if read? == 0 { return Ok(()) },
                _ = rules.changed() => {}
            }
        }
    }

    async fn replies(&self, mut etcd: ReadHalf<'_>, mut client: WriteHalf<'_>) -> io::Result<()> {
        let (mut rules, mut watches) = (self.rules.subscribe(), self.watches.subscribe());
        let (mut buffer, mut backlog, mut open) = (BytesMut::new(), Backlog::default(), true);
        loop {
            let faults = rules.borrow_and_update().faults.clone();
            let bytes = backlog.release(&faults, &watches.borrow_and_update());
            if let Some(allowed) = self.spend(bytes.len()) {
                let written = client.write_all(&bytes[..allowed]).await;
                self.rules.send_modify(|rules| rules.cuts += 1);
                return written;
            }
            client.write_all(&bytes).await?;
            if !open && backlog.is_empty() {
                return Ok(());
            }

            let due = backlog.next_due(&faults);
            buffer.reserve(READ);
            tokio::select! {
                read = etcd.read_buf(&mut buffer), if open => open = read.is_ok_and(|count| count > 0),
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
                _ = rules.changed() => {}
                _ = watches.changed() => {}
            }
            while let Some(frame) = Frame::take(&mut buffer, self.http2) {
                backlog.push(frame);
                self.rules.send_if_modified(|rules| {
                    rules
                        .faults
                        .replacement
                        .take_if(|replacement| backlog.replace(replacement))
                        .is_some()
                });
            }
        }
    }

    /// Counts `bytes` towards a cut. If they reach it, returns how many of them may still pass.
    fn spend(&self, bytes: usize) -> Option<usize> {
        let mut allowed = None;
        self.rules.send_if_modified(|rules| {
            match &mut rules.faults.cut_after {
                Some(left) if bytes < *left || bytes == 0 => *left -= bytes,
                budget => allowed = budget.take(),
            }
            // No other connection needs waking for this.
            false
        });
        allowed
    }
}
