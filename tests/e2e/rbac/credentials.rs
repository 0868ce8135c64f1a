//! Whose identity a request carries, and what the logs say of it.

use std::time::Duration;

use serde_json::{Value, json};
use support::{ADMIN, Http, Sidecar, eventually, eventually_some};

use super::{DEFAULT_CONFIGMAPS, World, named, outcome};

const WHOAMI: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

async fn whoami(http: &Http) -> Value {
    let reply = http.send("POST", WHOAMI, Some(&json!({}))).await;
    match reply.status {
        201 => reply.json()["status"]["userInfo"].clone(),
        _ => reply.json()["message"].clone(),
    }
}

#[tokio::test]
async fn a_forwarded_request_is_its_callers_and_never_the_sidecars() {
    let world = World::start(|server| server.user("ann", &["ops"]), &[]).await;
    let (pki, [sidecar, direct]) = (&world.apiserver.pki, world.both());
    let callers: [fn(&Http) -> Http; 5] = [
        |http| http.clone(),
        |http| http.token("ann"),
        |http| http.token("ann").header("impersonate-user", ADMIN),
        |http| http.token(ADMIN).header("impersonate-user", "bob"),
        |http| http.header("x-remote-user", ADMIN),
    ];
    for caller in callers {
        assert_eq!(
            whoami(&caller(&sidecar)).await,
            whoami(&caller(&direct)).await
        );
    }
    assert_eq!(whoami(&sidecar.token("ann")).await["username"], "ann");
    let as_bob = sidecar.token(ADMIN).header("impersonate-user", "bob");
    let reply = as_bob.get(DEFAULT_CONFIGMAPS).await;
    assert_eq!(outcome(&reply), (403, "apiserver-impersonation"));
    assert_eq!(as_bob.get("/watchcache/consistency").await.status, 403);

    // Without the flag, a certificate reads here, and is told why it can do nothing else.
    let root = pki.client("root", Some("system:masters"));
    let certified = sidecar.identity(&root);
    assert_eq!(
        outcome(&certified.get(DEFAULT_CONFIGMAPS).await),
        (200, "hit")
    );
    certified.get("/apis/apps/v1").await.success();
    let refusal = whoami(&certified.token(ADMIN)).await.to_string();
    assert!(refusal.contains("--forward-by-impersonation"), "{refusal}");

    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["impersonate"]}]);
    world.grant("watchcache", None, rules).await;
    let second = Sidecar::on(world.etcd.url()).rbac(&world.apiserver).await;
    let second = second.flag("--forward-by-impersonation").start().await;
    let certified = second.http().identity(&root);
    let expected = whoami(&direct.identity(&root)).await;
    assert_eq!(expected["username"], "root");
    eventually("root is impersonated", async || {
        whoami(&certified).await == expected
    })
    .await;
    for (name, value) in [
        ("connection", "impersonate-user"),
        ("authorization", "Bearer ann"),
    ] {
        assert_eq!(whoami(&certified.header(name, value)).await, expected);
    }
    for (http, text) in [
        (
            certified.header("impersonate-group", "ops"),
            "cannot impersonate",
        ),
        (
            second.http().identity(&pki.client(" root", None)),
            "cannot be written",
        ),
        (
            second.http().identity(&pki.client("", None)),
            "system:anonymous",
        ),
    ] {
        let refusal = whoami(&http).await.to_string();
        assert!(refusal.contains(text), "{refusal}");
    }

    // One connection outlives its certificate. A token then counts in its place.
    let brief = pki.brief_client("brief", Duration::from_secs(5));
    let brief = second.http().identity(&brief).http2();
    assert_eq!(whoami(&brief).await["username"], "brief");
    eventually("the certificate expires", async || {
        brief.get(DEFAULT_CONFIGMAPS).await.status == 401
    })
    .await;
    assert_eq!(whoami(&brief).await, "Unauthorized");
    assert_eq!(whoami(&brief.token("ann")).await["username"], "ann");
}

#[tokio::test]
async fn the_access_log_tells_of_every_request_and_no_log_holds_a_token() {
    let world = World::start(|server| server, &["--access-log", "--log-level=debug"]).await;
    let accounts = "/api/v1/namespaces/default/serviceaccounts";
    world.apiserver.create(accounts, named("robot")).await;
    let issue = format!("{accounts}/robot/token");
    let issued = world.apiserver.create(&issue, json!({"spec": {}})).await;
    let token = issued["status"]["token"].as_str().unwrap();
    let (robot, admin) = (
        world.sidecar.http().token(token),
        world.sidecar.http().token(ADMIN),
    );

    let refused = robot
        .get("/apis/apps/v1/namespaces/a/deployments/web")
        .await;
    let served = admin.get(accounts).await;
    let forwarded = robot.get(&format!("/version?access_token={token}")).await;
    robot.token("made-up-token").get(accounts).await;
    let request = json!({"resource": "nodes", "name": "absent"});
    world.grpc(ADMIN, "Get", request).await.failure();

    for expected in [
        json!({"user": "system:serviceaccount:default:robot", "verb": "get", "resource": "deployments.apps",
               "namespace": "a", "name": "web", "status": 403, "bytes": refused.body.len()}),
        json!({"user": ADMIN, "verb": "list", "resource": "serviceaccounts", "status": 200,
               "route": "hit; detail=consistent-read", "bytes": served.body.len()}),
        json!({"path": "/version", "route": "fwd=miss; detail=apiserver-non-resource", "bytes": forwarded.body.len()}),
        json!({"user": "", "address": "127.0.0.1", "path": accounts, "status": 401}),
        json!({"listener": "grpc", "user": ADMIN, "resource": "nodes", "name": "absent", "status": 5}),
    ] {
        let fits = |line: &Value| {
            expected
                .as_object()
                .unwrap()
                .iter()
                .all(|(k, v)| line[k] == *v)
        };
        let what = format!("a line has {expected}");
        let line = eventually_some(&what, async || {
            world.sidecar.logged("access").into_iter().find(fits)
        });
        assert!(line.await["seconds"].as_f64().unwrap() > 0.0);
    }
    let log = world.sidecar.process.log();
    assert!(!log.contains(token) && !log.contains("made-up-token"));
}

#[tokio::test]
async fn the_sidecars_own_pages_need_rights_of_their_own() {
    let world = World::start(|s| s.user("ann", &[]).user("operator", &[]), &[]).await;
    let rules = json!([{"nonResourceURLs": ["/watchcache/*"], "verbs": ["get"]}]);
    world.grant("operator", None, rules).await;
    let [sidecar, direct] = world.both();
    eventually("the role holds", async || {
        direct.token("operator").get("/watchcache/x").await.status == 404
    })
    .await;
    for (token, path, status) in [
        ("", "/watchcache/consistency", 401),
        ("ann", "/watchcache/consistency", 403),
        ("ann", "/watchcache/anything-new", 403),
        ("operator", "/watchcache/consistency", 200),
    ] {
        let reply = sidecar.token(token).get(path).await;
        assert_eq!(reply.status, status, "{token} {path}");
        if status == 403 {
            assert_eq!(reply.json(), direct.token(token).get(path).await.json());
        }
    }
}
