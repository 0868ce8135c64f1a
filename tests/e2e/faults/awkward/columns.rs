//! Printer columns with odd paths and odd values, beside kube-apiserver's.

use serde_json::{Value, json};
use support::{ApiServer, Etcd, Http, Sidecar, eventually};

use super::{DEFINITIONS, TABLE};

/// Go cannot parse some of these, and others fail on every object.
const PATHS: &[&str] = &[
    r#".spec.list[?(@.type="Ready")].status"#,
    r#".spec.list[?(@.type=="Ready")].status"#,
    r#".spec.list[?(@.type == 'Ready')].status"#,
    r#".spec.list[?(@.type==="Ready")].status"#,
    r#".spec.list[?(@.type==Ready)].status"#,
    r#".spec.list[?(@.type=="\x52e\141d\u0079")].status"#,
    r#".spec.list[?(@.type=='it\'s)')].status"#,
    r#".spec.list[?("Ready"==@.type)].status"#,
    r#".spec.list[?(@.type=="Ready" || @.type=="Other")].status"#,
    ".spec.list[?(@.type=)].status",
    ".spec.list[?(@.on)].type",
    ".spec.list[?(type)].type",
    ".spec.list[?(@.type[3])].type",
    ".spec.list[?()].type",
    ".spec.list[?(@.on==true)].type",
    ".spec.list[?(@.on>false)].type",
    ".spec.list[?(@.on==null)].type",
    ".spec.list[?(@.n>+1)].type",
    ".spec.list[?(@.n>1.5)].type",
    ".spec.list[?(@.f<=2.5)].type",
    ".spec.list[?(@.n!=@.m)].type",
    ".spec.list[?(@.absent<>1)].type",
    ".spec.list[].type",
    ".spec.list[-1].type",
    ".spec.list[9].type",
    ".spec.list[1:].type",
    ".spec.list[1:9].type",
    ".spec.list[9:9].type",
    ".spec.list[::0].type",
    ".spec.list[2, 0].type",
    ".spec.list[*]['absent','n']",
    ".spec.list[*].tags[*]",
    ".spec.list[0]",
    ".spec.list.type",
    ".spec.list..status",
    ".spec.text..",
    r".spec['a\.b']",
    ".spec['a.b']",
    ".spec.null",
    ".spec.null[0]",
    ".spec.text}/{.spec.list[0].type",
    ".spec.text}/{.spec.list[9]",
    ".spec.text} and more",
    ".spec.text | length",
    ".spec.text word",
    ".spec.absent 'fallback'",
    ".spec.text 7",
    ".",
    r#".spec["text"]"#,
    ".spec.list[0",
    ".spec.list[ 0]",
    ".spec.list[+1]",
    ".spec.list[0:1:1:1]",
    ".spec.list[?(@.type==)]",
    r#".spec.list[?(@.type=="\q")]"#,
    r#".spec.list[?(@.type=="Ready)]"#,
    r#".spec.list[?(@.type=~"R")]"#,
    ".spec....text",
    ".spec.text,.spec.text",
    ".spec.text}{",
    ".spec.text\\",
];

/// The names of the columns, and the cells of each row.
async fn table(http: &Http, path: &str) -> Value {
    let table = http.accept(TABLE).get(path).await.success().json();
    let each = |list: &str, key: &str| {
        let items = table[list].as_array().unwrap().iter();
        Value::from_iter(items.map(|item| item[key].clone()))
    };
    json!([each("columnDefinitions", "name"), each("rows", "cells")])
}

#[tokio::test]
async fn printer_columns_have_kube_apiservers_cells() {
    let etcd = Etcd::start().await;
    let api = ApiServer::on(etcd.url()).start().await;
    let column = |kind: &str, path: &str| json!({"name": format!("{kind} {path}"), "type": kind, "jsonPath": path});
    // Each path has a version of its own, since one that cannot be parsed ends the columns.
    let of_paths = PATHS
        .iter()
        .map(|path| json!([column("string", path), column("string", ".spec.text")]));
    let of_types =
        ["string", "integer", "number", "boolean", "date"].map(|kind| column(kind, ".spec.value"));
    let versions = [json!(of_types)]
        .into_iter()
        .chain(of_paths)
        .enumerate()
        .map(|(index, columns)| {
            let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
            json!({"name": format!("v{}", index + 1), "served": true, "storage": index == 0,
               "schema": {"openAPIV3Schema": schema}, "additionalPrinterColumns": columns})
        });
    let definition = json!({"metadata": {"name": "widgets.example.com"}, "spec": {
        "group": "example.com", "scope": "Cluster", "names": {"plural": "widgets", "kind": "Widget"},
        "versions": Value::from_iter(versions),
    }});
    api.create(DEFINITIONS, definition).await;

    let list = json!([
        {"type": "Other", "status": "False", "n": 1, "m": 1, "f": 3.5, "tags": []},
        {"type": "Ready", "status": "True", "n": 2, "m": 3, "f": 2.5, "on": true, "tags": ["t"]},
        {"type": "it's)", "status": "<odd>"},
    ]);
    let values = json!([
        12345678.5, 0.00001, 0.0001, 123456.5, 1234567.5, -2.5, 1e21, 1e100, 12345678, 9007199254740993_i64,
        u64::MAX, true, null, {"a": 1e-7}, "", "null", "soon",
        "0001-01-01T00:00:00Z", "0001-01-01T01:00:00+01:00", "0001-01-01T00:00:01Z", "9999-12-31T23:59:59Z",
        "1990-01-05T10:00:00Z", "1990-01-05T1:00:00,5+24:00", "1990-01-05T10:00:00.1234567891Z",
        "1990-01-05t10:00:00z", "1990-01-05 10:00:00Z", "1990-01-05T10:00Z", "1990-01-05T10:00:00",
        "1990-01-05T10:00:00+0100", "1990-01-05T10:00:00+25:00", "1990-12-31T23:59:60Z",
        "1990-02-30T10:00:00Z", "1990-01-05T10:00:00Z[UTC]", "1990-01-05",
    ]);
    for (index, value) in values.as_array().unwrap().iter().enumerate() {
        let spec =
            json!({"value": value, "text": "t", "a.b": "dotted", "null": null, "list": list});
        let metadata = json!({"name": format!("w{index}")});
        let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "spec": spec});
        let key = format!("/registry/example.com/widgets/w{index}");
        etcd.put(key, widget.to_string()).await;
    }
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let (theirs, ours) = (api.http(), sidecar.http());
    let all = "/apis/example.com/v1/widgets";
    eventually("widgets are served", async || theirs.is_ok(all).await).await;
    assert_eq!(table(&ours, all).await, table(&theirs, all).await);
    let mut kept = [0, 0];
    for (index, path) in PATHS.iter().enumerate() {
        let one = format!("/apis/example.com/v{}/widgets/w0", index + 2);
        let expected = table(&theirs, &one).await;
        assert_eq!(table(&ours, &one).await, expected, "{path}");
        kept[usize::from(expected[0].as_array().unwrap().len() == 3)] += 1;
    }
    assert!(kept[0] >= 10 && kept[1] >= 40, "{kept:?}");
}
