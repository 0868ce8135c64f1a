//! What handlers are told of a store's changes.

use futures_util::FutureExt;
use serde_json::{Value, json};

use super::mailbox::BACKLOG;
use super::*;
use crate::client::Key;
use crate::client::store::Writer;
use crate::proto::v1::{Item, item};

fn object(name: &str, uid: &str, revision: i64, text: &str) -> Object<Value> {
    let metadata = json!({"uid": uid, "resourceVersion": revision.to_string()});
    let json = json!({"metadata": metadata, "text": text}).to_string();
    let item = Item {
        name: name.into(),
        resource_version: revision.to_string(),
        object: Some(item::Object::Json(json)),
        ..Item::default()
    };
    Object::decode(Some(item)).unwrap()
}

fn brief(event: Event<Value>) -> String {
    let text = |object: &Object<Value>| object["text"].as_str().unwrap().to_owned();
    let what = match &event {
        Event::Added(new) => format!("+{}", text(new)),
        Event::Updated { old, new } => format!("{}>{}", text(old), text(new)),
        Event::Deleted(old) => format!("-{}", text(old)),
        Event::Resynced(same) => format!("={}", text(same)),
    };
    format!("{} {what}", event.object().key())
}

fn waiting(subscription: &mut Subscription<Value>) -> Vec<String> {
    let next = || subscription.next().now_or_never().flatten();
    std::iter::from_fn(next).map(brief).collect()
}

#[test]
fn a_new_list_reports_deletions_other_content_and_other_uids() {
    let (mut writer, store) = Writer::new(Vec::new());
    let names = ["gone", "reborn", "repaired", "same"];
    writer.replace(names.map(|name| object(name, "1", 5, "a")).into(), 5);
    let mut events = Subscription::new(store.clone());
    assert_eq!(waiting(&mut events).len(), 4);
    let list = vec![
        object("reborn", "2", 5, "a"),
        object("repaired", "1", 5, "b"),
        object("same", "1", 5, "a"),
    ];
    writer.replace(list, 9);
    let expected = ["gone -a", "reborn -a", "reborn +a", "repaired a>b"];
    assert_eq!(waiting(&mut events), expected);
    assert_eq!((store.len(), store.revision()), (3, 9));
}

#[test]
fn a_predicate_turns_entering_and_leaving_into_adding_and_deleting() {
    let (mut writer, store) = Writer::new(Vec::new());
    let mut events = Subscription::new(store).matching(|o: &Object<Value>| o["text"] != "out");
    for (revision, text) in (1..).zip(["out", "a", "b", "out", "out"]) {
        writer.put(object("x", "1", revision, text));
    }
    assert_eq!(waiting(&mut events), ["x +a", "x a>b", "x -b"]);
}

#[test]
fn a_stuck_handler_keeps_a_bounded_backlog_that_ends_at_the_store() {
    let (mut writer, store) = Writer::new(Vec::new());
    let (mut stuck, mut prompt) = (Subscription::new(store.clone()), Subscription::new(store));
    for n in 0..5000 {
        let passing = n.to_string();
        writer.put(object("x", "1", n, &passing));
        writer.put(object(&passing, "1", n, "passing"));
        writer.remove(&Key::new("", passing), n);
        assert_eq!(waiting(&mut prompt).len(), 3);
    }
    let backlog = waiting(&mut stuck);
    assert!(backlog.len() <= BACKLOG + 1, "{}", backlog.len());
    let last = backlog.iter().rfind(|event| event.starts_with("x "));
    assert!(last.unwrap().ends_with(">4999"), "{last:?}");
    let count = |what| backlog.iter().filter(|e| e.ends_with(what)).count();
    assert_eq!(count("+passing"), count("-passing"));
}

#[tokio::test(start_paused = true)]
async fn a_resync_repeats_each_object_and_the_writers_end_is_the_streams() {
    let (mut writer, store) = Writer::new(Vec::new());
    writer.put(object("x", "1", 1, "a"));
    let (period, started) = (Duration::from_secs(60), tokio::time::Instant::now());
    let mut events = Subscription::new(store).resync(period);
    for (periods, expected) in (0..).zip(["x +a", "x =a", "x =a"]) {
        assert_eq!(brief(events.next().await.unwrap()), expected);
        assert_eq!(started.elapsed(), period * periods);
    }
    drop(writer);
    assert!(events.next().await.is_none());
}
