//! Who is allowed what, beside kube-apiserver.

use std::time::Duration;

use serde_json::json;
use support::{ADMIN, ApiServerBuilder, Http, eventually};

use super::{DEFAULT_CONFIGMAPS, RBAC, World, named, outcome, route};

const PATHS: &[&str] = &[
    "/api/v1/pods",
    "/api/v1/pods?limit=x",
    "/api/v1/pods?timeout=x",
    "/api/v1/pods?labelSelector=%21%21",
    "/api/v1/pods?fieldSelector=spec.nodeName%3Dn1",
    "/api/v1/pods?fieldSelector=spec.nodeName%3Dn2",
    "/api/v1/pods?fieldSelector=spec.nodeName%21%3Dn1",
    "/api/v1/pods?fieldSelector=spec.nodeName%3Dn1&watch=1",
    "/api/v1/pods?fieldSelector=metadata.namespace%3Dshop",
    "/api/v1/watch/pods?fieldSelector=spec.nodeName%3Dn1",
    "/api/v1/namespaces//pods",
    "//api/v1/namespaces/shop/pods",
    "/api/v1/namespaces/shop/pods",
    "/api/v1/namespaces/shop/pods/",
    "/api/v1/namespaces/shop/pods?watch=1",
    "/api/v1/namespaces/shop/pods?watch=no",
    "/api/v1/namespaces/shop/pods?watch=0&watch=1",
    "/api/v1/namespaces/shop/pods?fieldSelector=nonsense%3D1",
    "/api/v1/namespaces/shop/pods?resourceVersionMatch=Exact",
    "/api/v1/namespaces/shop/pods/web-1",
    "/api/v1/namespaces/shop/pods/web-1?watch=1",
    "/api/v1/namespaces/shop/pods/web-1/status",
    "/api/v1/namespaces/shop/pods/web-1%2Fstatus",
    "/api/v1/namespaces/shop/pods/web-1/nothing",
    "/api/v1/namespaces/shop/pods/absent",
    "/api/v1/namespaces/shop/pods/a%25b",
    "/api/v1/namespaces/%3Cb%3E/pods/%22%26",
    "/api/v1/namespaces/a/pods",
    "/api/v1/namespaces/shop/nodes",
    "/api/v1/namespaces",
    "/api/v1/namespaces?fieldSelector=metadata.name%3Dshop",
    "/api/v1/namespaces/shop",
    "/api/v1/namespaces/shop/status",
    "/api/v1/namespaces/a",
    "/api/v1/watch/namespaces/shop",
    "/api/v1/nodes",
    "/api/v1/nodes/n1",
    "/api/v1/nodes?fieldSelector=metadata.name%3Dn1",
    "/api/v1/secrets",
    "/api/v1/%73ecrets",
    "/api/v1/secrets?fieldSelector=metadata.name%3Ds",
    "/api/v1/namespaces/shop/secrets",
    "/api/v1/namespaces/shop/secrets/s",
    "/api/v1/namespaces/shop/secrets/t",
    "/api/v1/namespaces/shop/secrets?fieldSelector=metadata.name%3Ds",
    "/api/v1/namespaces/shop/secrets?fieldSelector=metadata.name%3D%3Ds&watch=1",
    "/api/v1/namespaces/shop/secrets?fieldSelector=metadata.name%21%3Ds",
    "/api/v1/namespaces/shop/secrets?fieldSelector=metadata.name%3Dt,metadata.name%3Ds",
    "/api/v1/namespaces/shop/secrets?fieldSelector=metadata.name%3Ds&labelSelector=%21%21",
    "/api/v1/namespaces/shop/secrets?fieldSelector=&fieldSelector=metadata.name%3Ds",
    "/api/v1/watch/namespaces/shop/secrets/s",
    "/api/v1/watch/namespaces/shop/secrets?fieldSelector=metadata.name%3Ds",
    "/apis/apps/v1/namespaces/shop/deployments",
    "/apis/apps/v1/namespaces/shop/deployments/web/scale",
    "/apis/apps/v9/namespaces/shop/deployments",
    "/apis/example.com/v1/namespaces/shop/widgets",
    "/apis/example.com/v1/namespaces/shop/widgets/red",
    "/apis/example.com/v1/namespaces/shop/unheard",
    "/apis/example.com/v1/gadgets",
    "/apis/example.com/v1",
    "/version",
    "/nothing",
];

/// The status, and what was listed or the whole body of an error.
async fn verdict(http: &Http, path: &str) -> (u16, String) {
    let response = http.request("GET", path).send().await.unwrap();
    let status = response.status().as_u16();
    if status == 200 && path.contains("watch") {
        return (status, String::new());
    }
    let body = response.text().await.unwrap();
    if status != 200 {
        return (status, body);
    }
    let body: serde_json::Value = serde_json::from_str(&body).unwrap();
    (status, format!("{} {}", body["kind"], body["items"]))
}

#[tokio::test]
async fn every_request_is_allowed_or_refused_as_by_kube_apiserver() {
    let users = |server: ApiServerBuilder| {
        ["viewer", "keeper", "watcher", "<nobody>"]
            .iter()
            .fold(server, |server, name| server.user(name, &[]))
            .user("system:node:n1", &["system:nodes"])
            .flag("--authorization-mode=Node")
    };
    let world = World::start(users, &["--forward-by-impersonation"]).await;
    world.apiserver.apply_cluster().await;
    let rule = |verbs: &[&str], resources: &[&str], names: &[&str]| json!([{"apiGroups": ["*"], "resources": resources, "verbs": verbs, "resourceNames": names}]);
    let shown = ["pods", "namespaces", "nodes", "deployments", "widgets"];
    let viewer = rule(&["get", "list"], &shown, &[]);
    world.grant("viewer", Some("shop"), viewer).await;
    let keeper = rule(&["get", "list", "watch"], &["secrets"], &["s"]);
    world.grant("keeper", Some("shop"), keeper).await;
    let watcher = rule(&["watch"], &["pods"], &[]);
    world.grant("watcher", None, watcher).await;
    let impersonator = rule(&["impersonate"], &["*"], &[]);
    world.grant("watchcache", None, impersonator).await;
    let (pki, both) = (&world.apiserver.pki, world.both());
    eventually("the last role holds", async || {
        let through = both[0].identity(&pki.client("viewer", None));
        through.is_ok("/version").await
    })
    .await;

    let mut callers = vec![("anonymous", both.clone())];
    for token in [
        ADMIN,
        "viewer",
        "keeper",
        "watcher",
        "<nobody>",
        "system:node:n1",
        "wrong",
    ] {
        callers.push((token, both.each_ref().map(|http| http.token(token))));
    }
    for header in ["bEaReR viewer more", "Bearer  viewer", "Basic dmlld2Vy"] {
        let clients = both.each_ref().map(|h| h.header("authorization", header));
        callers.push((header, clients));
    }
    for (name, group) in [("keeper", None), ("system:node:n1", Some("system:nodes"))] {
        let identity = pki.client(name, group);
        let clients = both.each_ref().map(|h| h.identity(&identity).token(ADMIN));
        callers.push(("a certificate beside the admin's token", clients));
    }
    let mut differences = Vec::new();
    for (caller, [sidecar, apiserver]) in &callers {
        // With a token that is not valid, kube-apiserver alone looks at the timeout first.
        let paths = PATHS
            .iter()
            .filter(|path| *caller != "wrong" || !path.contains("timeout"));
        for path in paths {
            let (ours, theirs) = tokio::join!(verdict(sidecar, path), verdict(apiserver, path));
            if ours != theirs {
                differences.push(format!("{caller} {path}\n {ours:?}\n {theirs:?}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));

    // Agreement would be no feat if everything were forwarded.
    for (token, path, expected) in [
        ("keeper", "/api/v1/namespaces/shop/secrets/s", (200, "hit")),
        ("keeper", "/api/v1/secrets", (403, "not-routed")),
        ("system:node:n1", PATHS[4], (200, "hit")),
        ("system:node:n1", PATHS[5], (403, "not-routed")),
        ("wrong", PATHS[0], (401, "not-routed")),
        (
            "keeper",
            "/apis/example.com/v1/gadgets",
            (403, "not-routed"),
        ),
        (
            "keeper",
            "/apis/example.com/v1/unheard",
            (403, "not-routed"),
        ),
    ] {
        let reply = both[0].token(token).get(path).await;
        assert_eq!(outcome(&reply), expected, "{token} {path}");
    }
    for (token, sees_crds) in [(ADMIN, true), ("viewer", false), ("", false)] {
        let page = both[0].token(token).get("/metrics").await.success();
        assert!(page.text().contains(r#"resource="pods""#));
        assert_eq!(page.text().contains("gadgets"), sees_crds, "{token}");
    }

    let secrets = json!({"resource": "secrets", "namespace": "shop"});
    let with = |field: &str, value: &str| {
        let mut request = secrets.clone();
        request[field] = value.into();
        request
    };
    for (token, method, request, text) in [
        ("keeper", "Get", with("name", "s"), r#""name": "s""#),
        ("keeper", "Get", with("name", "t"), "cannot get"),
        (
            "keeper",
            "List",
            with("field_selector", "metadata.name=s"),
            r#""name": "s""#,
        ),
        ("keeper", "List", secrets.clone(), "cannot list"),
        ("viewer", "Watch", with("resource", "pods"), "cannot watch"),
        ("viewer", "List", with("resource", "unheard"), "cannot list"),
        (
            "viewer",
            "List",
            with("resource", "nodes"),
            "have no namespace",
        ),
        (
            "viewer",
            "Get",
            json!({"resource": "namespaces", "name": "shop"}),
            r#""name": "shop""#,
        ),
        (
            "viewer",
            "Get",
            json!({"resource": "namespaces", "name": "a"}),
            "cannot get",
        ),
        ("wrong", "Get", with("name", "s"), "Unauthenticated"),
    ] {
        let output = world.grpc(token, method, request.clone()).await;
        let said = format!("{}{}", output.stdout, output.stderr);
        assert!(said.contains(text), "{token} {method} {request}: {said}");
    }
}

#[tokio::test]
async fn a_decision_is_shared_until_it_expires_and_none_is_made_without_kube_apiserver() {
    let flags = ["--authorization-webhook-cache-authorized-ttl=3s"];
    let world = World::start(|server| server.user("reader", &[]), &flags).await;
    let rules =
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]);
    world.grant("reader", None, rules).await;
    let [reader, direct] = world.both().map(|http| http.token("reader"));
    let allowed = async || direct.is_ok(DEFAULT_CONFIGMAPS).await;
    eventually("the role holds", allowed).await;

    let lists = (0..20).map(|_| reader.get(DEFAULT_CONFIGMAPS));
    for reply in futures_util::future::join_all(lists).await {
        assert_eq!(outcome(&reply), (200, "hit"));
    }
    for kind in ["token", "access"] {
        let labels = [("kind", kind)];
        let reviews = world.sidecar.metric("watchcache_reviews_total", &labels);
        assert_eq!(reviews.await, 1.0, "{kind}");
    }

    let mut watch = reader.watch(&format!("{DEFAULT_CONFIGMAPS}?watch=1")).await;
    assert_eq!(route(&watch.headers), "hit");
    let binding = format!("{RBAC}/clusterrolebindings/reader");
    world.apiserver.delete(&binding).await;
    eventually("the role is gone", async || !allowed().await).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert_eq!(reader.get(DEFAULT_CONFIGMAPS).await.status, 403);
    world
        .apiserver
        .create(DEFAULT_CONFIGMAPS, named("late"))
        .await;
    assert_eq!(watch.event().await["object"]["metadata"]["name"], "late");

    let admin = reader.token(ADMIN);
    admin.get(DEFAULT_CONFIGMAPS).await.success();
    world.apiserver.process.kill();
    eventually("the admin's permission expires", async || {
        admin.get(DEFAULT_CONFIGMAPS).await.status == 503
    })
    .await;
    for (http, path) in [
        (&admin, "/version"),
        (&reader.token("new"), DEFAULT_CONFIGMAPS),
    ] {
        let reply = http.get(path).await;
        assert_eq!(reply.status, 503);
        assert!(reply.text().contains("kube-apiserver cannot be reached"));
    }
    assert!(reader.is_ok("/readyz").await);
}
