//! `watchcache decode` on what the real `etcdctl get -w json` prints.

use serde_json::{Value, json};
use support::{Etcd, Object, Output, run, watchcache};

use super::parsed;
use crate::common::config;

async fn decode(input: impl AsRef<[u8]>) -> Output {
    run(watchcache(&["decode"]), input).await
}

#[tokio::test]
async fn every_key_is_printed_and_each_bad_value_is_named() {
    let etcd = Etcd::start().await;
    let (web, pod) = (config("web").payload("é"), Object::pod("a", "p"));
    let (created, modified) = (etcd.store(&web).await, etcd.store(&web).await);
    etcd.store(&pod).await;
    let dump = async |more: &str| {
        let line = format!("get -w json --prefix {more}");
        let args = Vec::from_iter(line.split(' '));
        etcd.etcdctl(&args).await.success()
    };

    let all = dump("/registry/").await;
    let list = parsed(decode(&all).await);
    let storage = json!({"key": web.key(), "createRevision": created, "modRevision": modified, "version": 2, "size": web.value().len()});
    assert_eq!(list["items"][0]["storage"], storage);
    for (index, object) in [&web, &pod].into_iter().enumerate() {
        let alone = parsed(decode(object.value()).await);
        assert_eq!(list["items"][index]["object"], alone);
    }
    let indented = format!("{:#}", serde_json::from_str::<Value>(&all).unwrap());
    let marked = format!("\u{feff}{}", indented.replace('\n', "\r\n"));
    let wide = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
    let joined = dump("/registry/configmaps/").await + &dump("/registry/pods/").await;
    for input in [marked.into_bytes(), wide, joined.into_bytes()] {
        assert_eq!(parsed(decode(input).await), list);
    }

    for (more, items, note) in [
        ("/absent/", 0, "No keys found"),
        ("/registry/ --limit 1", 1, "more keys than --limit"),
    ] {
        let output = decode(dump(more).await).await;
        assert!(output.stderr.contains(note), "{output:?}");
        assert_eq!(parsed(output)["items"].as_array().unwrap().len(), items);
    }

    etcd.put("/registry/d\n\u{1b}", "k8s:enc:aescbc:v1:key:x")
        .await;
    let output = decode(dump("/registry/").await).await;
    let partial: Value = serde_json::from_str(&output.stdout).unwrap();
    assert!(
        partial["items"][1]["error"]
            .as_str()
            .unwrap()
            .contains("encrypted")
    );
    assert_eq!(partial["items"][2], list["items"][1]);
    let fault = "1 of 3 values:\n/registry/d\\u000a\\u001b: the value is encrypted";
    assert!(output.failure().contains(fault));

    for (input, fault) in [
        (dump("/registry/pods/ --keys-only").await, "--keys-only"),
        (all[..all.len() / 2].into(), "cannot decode"),
        (format!("{all}{{}}"), "missing field `header`"),
        (
            all.replace(r#""value":""#, r#""value":"!"#),
            "is not base64",
        ),
    ] {
        let error = decode(input).await.failure();
        assert!(error.contains(fault), "{fault}: {error}");
    }

    let lookalike =
        json!({"apiVersion": "example.com/v1", "kind": "Thing", "header": {}, "kvs": []});
    assert_eq!(parsed(decode(lookalike.to_string()).await), lookalike);
}
