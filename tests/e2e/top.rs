//! `/watchcache/top` and `watchcache top`.

use std::process::Command;

use serde_json::{Value, json};
use support::{ADMIN, ApiServer, Etcd, Http, Process, Sidecar, eventually, tool, watchcache};

use crate::commands::on;
use crate::common::{CONFIGMAPS, config, store_all};

async fn top(http: &Http, query: &str) -> Value {
    let reply = http.get(&format!("/watchcache/top?{query}")).await;
    reply.success().json()
}

/// Some fields of the one row with that user agent and verb.
async fn row(http: &Http, agent: &str, verb: &str, fields: &str) -> Value {
    let top = top(http, "top=1000").await;
    let rows = top["clients"].as_array().unwrap().iter();
    let rows = rows.filter(|row| row["userAgent"] == agent && row["verb"] == verb);
    let [row] = Vec::from_iter(rows)[..] else {
        panic!("no one row for {agent} {verb}: {top}");
    };
    fields.split(' ').map(|field| row[field].clone()).collect()
}

#[tokio::test]
async fn each_client_has_its_requests_bytes_objects_watches_and_refusals() {
    let etcd = Etcd::start().await;
    let revision = store_all(&etcd, (0..30).map(|n| config(n).size(2000))).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let http = sidecar.http();
    let agent = |name| http.header("user-agent", name);
    const COUNTS: &str = "resource requests refusals objectsExamined bytes openWatches";

    let mut bytes = 0;
    for _ in 0..3 {
        bytes += agent("lister").get(CONFIGMAPS).await.body.len();
    }
    let listed = row(&http, "lister", "list", COUNTS).await;
    assert_eq!(listed, json!(["configmaps", 3, 0, 90, bytes, 0]));
    let times = row(&http, "lister", "list", "busySeconds seconds").await;
    assert!(times[0].as_f64() > Some(0.0) && times[0].as_f64() <= times[1].as_f64());

    let none = format!("{CONFIGMAPS}?fieldSelector=metadata.namespace!=a");
    let bytes = agent("picky").get(&none).await.body.len();
    let picked = row(&http, "picky", "list", COUNTS).await;
    assert_eq!(picked, json!(["configmaps", 1, 0, 30, bytes, 0]));

    let bytes = agent("getter").get(&config(1).path()).await.body.len();
    let got = row(&http, "getter", "get", COUNTS).await;
    assert_eq!(got, json!(["configmaps", 1, 0, 1, bytes, 0]));

    let bytes = agent("nosy").get("/api/v1/secrets").await.body.len();
    let refused = row(&http, "nosy", "list", COUNTS).await;
    assert_eq!(refused, json!(["secrets", 1, 1, 0, bytes, 0]));

    let scale = "/apis/apps/v1/namespaces/a/deployments/web/scale";
    agent("writer").send("PUT", scale, None).await;
    assert_eq!(
        row(&http, "writer", "update", "resource user address").await,
        json!(["deployments.apps/scale", "", "127.0.0.1"])
    );

    // A watch shows while it lasts.
    let path = crate::common::watch_from(CONFIGMAPS, revision);
    let mut watch = agent("watcher").watch(&path).await;
    etcd.store(&config("new")).await;
    let bytes = watch.line().await.unwrap().unwrap().len();
    let watched = row(&http, "watcher", "watch", COUNTS).await;
    assert_eq!(watched, json!(["configmaps", 1, 0, 1, bytes, 1]));
    for (sort, first) in [
        ("bytes", "lister"),
        ("objects", "lister"),
        ("watches", "watcher"),
        ("refusals", "nosy"),
    ] {
        let top = top(&http, &format!("sort={sort}&top=1")).await;
        assert_eq!(top["clients"].as_array().unwrap().len(), 1);
        assert_eq!(top["clients"][0]["userAgent"], first, "{sort}");
        assert!(top["others"]["requests"].as_u64() > Some(4));
    }
    drop(watch);
    let is_closed = async || row(&http, "watcher", "watch", "openWatches").await == json!([0]);
    eventually("the watch is closed", is_closed).await;

    let all = top(&http, "").await;
    let cost =
        |row: &Value| row["busySeconds"].as_f64().unwrap() * 1e9 + row["bytes"].as_f64().unwrap();
    let costs = Vec::from_iter(all["clients"].as_array().unwrap().iter().map(cost));
    assert!(costs.is_sorted_by(|a, b| a + 1.0 >= *b), "{all}");
    assert!(!all.to_string().contains("/readyz"));
    for query in ["top=1001", "top=x", "minutes=6", "sort=size"] {
        let reply = http.get(&format!("/watchcache/top?{query}")).await;
        assert_eq!(reply.status, 400, "{query}");
    }
}

#[tokio::test]
async fn the_command_prints_once_to_a_pipe_and_refreshes_on_a_terminal() {
    let etcd = Etcd::start().await;
    etcd.store(&config("one").size(50_000)).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let http = sidecar.http();
    let odd = http.header("user-agent", "odd\t\u{9b}2J");
    odd.get(CONFIGMAPS).await.success();

    let text = on(&sidecar, "top --sort bytes").await.success();
    let line = |n| Vec::from_iter(text.lines().nth(n).unwrap().split_whitespace()).join(" ");
    assert_eq!(
        line(1),
        "USER VERB RESOURCE REQUESTS REFUSED WATCHES OBJECTS BYTES TIME BUSY USER AGENT"
    );
    let first = line(2);
    assert!(
        first.starts_with("(127.0.0.1) list configmaps 1 0 0 1 "),
        "{text}"
    );
    assert!(first.ends_with(r"odd\u0009\u009b2J"), "{text}");

    // The commands are clients too, on gRPC.
    on(&sidecar, "get cm -A").await.success();
    let top = on(&sidecar, "top --sort objects -o json").await.success();
    let top: Value = serde_json::from_str(&top).unwrap();
    for row in &top["clients"].as_array().unwrap()[..2] {
        let seen = json!([row["verb"], row["resource"], row["objectsExamined"]]);
        assert_eq!(seen, json!(["list", "configmaps", 1]));
    }

    let mut command = Command::new(tool("python-kubernetes"));
    command
        .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"])
        .arg(watchcache(&[]).get_program())
        .args(["top", "--server", &sidecar.url("grpc")])
        .env("TERM", "xterm");
    let screen = Process::spawn("top", command);
    let frame = || screen.log().rsplit("\x1b[H").next().unwrap().to_owned();
    screen
        .until("draws", async || frame().contains("odd"))
        .await;
    http.header("user-agent", "latecomer").get(CONFIGMAPS).await;
    let is_fresh = async || frame().contains("latecomer") && frame().contains("odd");
    screen.until("draws again", is_fresh).await;
    sidecar.stop().await;
    let is_waiting = async || frame().contains("Trying again");
    screen.until("outlasts the server", is_waiting).await;
}

#[tokio::test]
async fn under_rbac_it_needs_its_url_and_names_the_users_of_forwarded_writes() {
    let etcd = Etcd::start().await;
    let apiserver = ApiServer::on(etcd.url()).user("sre", &[]).start().await;
    let sidecar = Sidecar::on(etcd.url()).rbac(&apiserver).await;
    let sidecar = sidecar.flag("--authorization-webhook-cache-unauthorized-ttl=0s");
    let sidecar = sidecar.start().await;
    let (http, ca) = (sidecar.http(), apiserver.pki.ca());
    let (admin, sre) = (http.token(ADMIN), http.token("sre"));
    let command = format!("top --certificate-authority {ca} --token sre");

    assert_eq!(http.get("/watchcache/top").await.status, 401);
    assert_eq!(sre.get("/watchcache/top").await.status, 403);
    let refusal = on(&sidecar, &command).await.failure();
    assert!(
        refusal.contains(r#"cannot get path "/watchcache/top""#),
        "{refusal}"
    );
    let grant = "{apiVersion: v1, kind: List, items: [
      {apiVersion: v1, kind: ServiceAccount, metadata: {name: app}},
      {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: top},
       rules: [{nonResourceURLs: [/watchcache/top], verbs: [get]}]},
      {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: top},
       roleRef: {kind: ClusterRole, name: top, apiGroup: rbac.authorization.k8s.io},
       subjects: [{kind: User, name: sre}]}]}";
    apiserver
        .kubectl()
        .apply(&format!("---\n{grant}"))
        .await
        .success();
    eventually("the right holds", async || {
        sre.is_ok("/watchcache/top").await
    })
    .await;
    assert!(on(&sidecar, &command).await.success().contains("\nsre "));

    let issue = "/api/v1/namespaces/default/serviceaccounts/app/token";
    let issued = apiserver.create(issue, json!({"spec": {}})).await;
    let token = issued["status"]["token"].as_str().unwrap();
    let unsigned = format!("{}.AAAA", token.rsplit_once('.').unwrap().0);
    for (agent, token, user) in [
        ("genuine", token, "system:serviceaccount:default:app"),
        ("unsigned", &unsigned, ""),
    ] {
        let writer = http.token(token).header("user-agent", agent);
        let maps = "/api/v1/namespaces/default/configmaps";
        writer.send("POST", maps, Some(&json!({}))).await;
        assert_eq!(
            row(&admin, agent, "create", "user resource refusals").await,
            json!([user, "configmaps", 1])
        );
    }
}
