//! Listers and watchers. Each request goes to a random replica, and each answer to the oracle.

use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;
use support::within;
use tokio::time::sleep;
use xxhash_rust::xxh3::xxh3_64;

use super::driver::{Defect, Soak};
use super::load::LABEL;
use super::oracle::Invariant::{ConsistentRead, RightAnswer};
use super::oracle::{Item, Selector, Verdict};
use crate::common::{CONFIGMAPS, revision_of};

/// Gone, too many requests, unavailable and timed out: the refusals that a fault can explain.
const EXPLICABLE: [u64; 4] = [410, 429, 503, 504];

pub struct Reader<'a> {
    pub soak: &'a Soak,
    pub random: Rng,
    pub selector: Selector,
}

impl Reader<'_> {
    pub async fn keep_listing(mut self) -> Verdict {
        while self.soak.finish.get().is_none() {
            self.list().await?;
            self.pause(60).await;
        }
        Ok(())
    }

    /// Acts as an informer does, until it has seen the run's last revision.
    pub async fn keep_watching(mut self) -> Verdict {
        let mut seen = None;
        while self.soak.finish.get().is_none_or(|last| seen < Some(last)) {
            seen = match seen {
                None if self.random.bool() => self.list().await?,
                _ => self.watch(seen).await?.filter(|_| self.random.u8(..6) > 0),
            };
            // A long pause falls out of the mirror's history.
            let longest = [50, 50, 2000][self.random.usize(..3)];
            self.pause(longest).await;
        }
        Ok(())
    }

    /// Watches from `after` until it is past the present, or is told to list again.
    pub async fn resume(mut self, mut after: i64) -> Verdict {
        let present = self.soak.acknowledged.get();
        while let Some(seen) = self.watch(Some(after)).await? {
            if seen >= present {
                self.soak.count("watches: resumed in a crowd");
                break;
            }
            after = seen;
            self.pause(200).await;
        }
        Ok(())
    }

    async fn pause(&mut self, longest_ms: u64) {
        sleep(Duration::from_millis(self.random.u64(10..longest_ms))).await;
    }

    /// The replica, and the path with this query.
    fn aim(&mut self, query: &str) -> (usize, String) {
        let selector = match self.selector {
            Selector::All => String::new(),
            Selector::Marked => format!("&labelSelector={LABEL}%3Dyes"),
        };
        (
            self.random.usize(..self.soak.clients.len()),
            format!("{CONFIGMAPS}?{query}{selector}"),
        )
    }

    fn refused(&self, status: &Value) -> Verdict {
        let code = status["code"].as_u64().unwrap_or_default();
        self.soak.count(&format!("refusals: {code}"));
        RightAnswer.demands(EXPLICABLE.contains(&code), || {
            format!("no fault explains {status}")
        })
    }

    async fn page(&mut self, query: &str) -> Verdict<Option<(Value, bool)>> {
        let (replica, path) = self.aim(query);
        let Ok(reply) = self.soak.clients[replica].try_get(&path).await else {
            self.soak.count("refusals: no connection");
            return Ok(None);
        };
        if reply.status != 200 {
            return self.refused(&reply.json()).map(|()| None);
        }
        Ok(Some((
            reply.json(),
            reply.header("cache-status").contains("hit"),
        )))
    }

    /// One list of a random kind, and its revision unless it was refused.
    async fn list(&mut self) -> Verdict<Option<i64>> {
        let floor = self.soak.acknowledged.get();
        let past = (floor - self.random.i64(0..200)).max(1);
        let matching = |how| format!("resourceVersion={past}&resourceVersionMatch={how}");
        let (kind, query, invariant, allowed) = match self.random.u8(..6) {
            0 => ("any", "resourceVersion=0".into(), RightAnswer, 1..=i64::MAX),
            1 => ("exact", matching("Exact"), RightAnswer, past..=past),
            2 => (
                "not older",
                matching("NotOlderThan"),
                RightAnswer,
                past..=i64::MAX,
            ),
            3 => ("paged", "limit=11".into(), ConsistentRead, floor..=i64::MAX),
            _ if self.soak.defect == Some(Defect::StaleReads) => (
                "consistent",
                "resourceVersion=0".into(),
                ConsistentRead,
                floor..=i64::MAX,
            ),
            _ => (
                "consistent",
                String::new(),
                ConsistentRead,
                floor..=i64::MAX,
            ),
        };
        let Some((mut page, hit)) = self.page(&query).await? else {
            return Ok(None);
        };
        let (revision, mut items) = (revision_of(&page), Vec::new());
        invariant.demands(allowed.contains(&revision), || {
            format!("a list ({kind}) is at {revision}, outside {allowed:?}")
        })?;
        loop {
            RightAnswer.demands(revision_of(&page) == revision, || {
                format!("a list at {revision} went on at {}", revision_of(&page))
            })?;
            items.extend(page["items"].as_array().unwrap().iter().map(item));
            let Some(token) = page["metadata"]["continue"].as_str() else {
                break;
            };
            match self.page(&format!("{query}&continue={token}")).await? {
                Some((next, _)) => page = next,
                None => return Ok(None),
            }
        }
        self.soak
            .oracle_at(revision)
            .await
            .list(self.selector, revision, &items)?;
        self.soak.count(&match (kind, hit) {
            ("consistent", true) => "lists: consistent, from the mirror".into(),
            ("consistent", false) => "lists: consistent, from etcd".into(),
            _ => format!("lists: {kind}"),
        });
        Ok(Some(revision))
    }

    /// Every whole line of one short watch, and whether it ended cleanly. A refusal is an ERROR.
    async fn stream(&mut self, start: &str) -> (Vec<Value>, bool) {
        let seconds = self.random.u8(1..3);
        let (replica, path) = self.aim(&format!(
            "watch=1&allowWatchBookmarks=1&timeoutSeconds={seconds}&{start}"
        ));
        let request = self.soak.clients[replica].request("GET", &path);
        let (mut body, mut refused) = (Vec::new(), false);
        let outcome = within("a watch ends at its timeout", async {
            let mut response = request.send().await?;
            refused = response.status() != 200;
            while let Some(chunk) = response.chunk().await? {
                body.extend(chunk);
            }
            reqwest::Result::Ok(())
        });
        let cleanly = outcome.await.is_ok();
        let lines = body.split_inclusive(|&byte| byte == b'\n');
        let events = lines
            .filter(|line| cleanly || line.ends_with(b"\n"))
            .map(|line| {
                let value: Value = serde_json::from_slice(line).expect("a line of JSON");
                if refused {
                    serde_json::json!({"type": "ERROR", "object": value})
                } else {
                    value
                }
            });
        (events.collect(), cleanly)
    }

    /// A watch after a revision, or a streaming list. Gives the revision to resume after, if any.
    async fn watch(&mut self, after: Option<i64>) -> Verdict<Option<i64>> {
        let (soak, floor) = (self.soak, self.soak.acknowledged.get());
        let skipped = if soak.defect == Some(Defect::SkippedRevisions) {
            5
        } else {
            0
        };
        let start = match after {
            Some(revision) => format!("resourceVersion={}", revision + skipped),
            None => "sendInitialEvents=true&resourceVersionMatch=NotOlderThan".into(),
        };
        let (events, cleanly) = self.stream(&start).await;
        let mut cursor = match after {
            Some(revision) => Some(
                soak.oracle_at(revision)
                    .await
                    .watch(self.selector, revision),
            ),
            None => None,
        };
        let mut initial = Vec::new();
        for event in &events {
            let (kind, object) = (event["type"].as_str().unwrap(), &event["object"]);
            if kind == "ERROR" {
                self.refused(object)?;
                if object["code"] == 410 {
                    return Ok(None);
                }
                break;
            }
            let revision = revision_of(object);
            let oracle = soak.oracle_at(revision).await;
            match (&mut cursor, kind) {
                (None, "BOOKMARK") => {
                    ConsistentRead.demands(revision >= floor, || {
                        format!("a streaming list is at {revision}, before {floor}")
                    })?;
                    oracle.list(self.selector, revision, &initial)?;
                    cursor = Some(oracle.watch(self.selector, revision));
                    soak.count("lists: streaming");
                }
                (None, _) => initial.push(item(object)),
                (Some(cursor), _) => {
                    match kind {
                        "BOOKMARK" => oracle.bookmark(cursor, revision)?,
                        _ => oracle.event(cursor, kind, &item(object))?,
                    }
                    soak.count(&format!("events: {kind}"));
                }
            }
        }
        if after.is_some() && events.len() > 1 {
            soak.count("watches: resumed");
        }
        cursor
            .map(|cursor| soak.oracle.borrow().ended(cursor, cleanly))
            .transpose()
    }
}

fn item(object: &Value) -> Item {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    Item {
        name: text(&object["metadata"]["name"]),
        revision: revision_of(object),
        marked: object["metadata"]["labels"][LABEL] == "yes",
        payload_hash: xxh3_64(text(&object["data"]["payload"]).as_bytes()),
    }
}
