//! Random roles, bindings and requests: the mirror allows just what kube-apiserver does, and for
//! the same reason.

use fastrand::Rng;
use serde_json::{Value, json};
use support::{ApiServer, Etcd, Http, Port, eventually};

use super::{RBAC_V1, cut_off, lines, pick, random, reader, store};

const REQUESTS: usize = 3000;
const NAMESPACES: [&str; 3] = ["a", "ab", "b"];
const ACCOUNTS: [&str; 2] = ["app", "app2"];
/// A name and a group, as a certificate has them.
const PEOPLE: [(&str, Option<&str>); 9] = [
    ("ann", None),
    ("Ann", Some("dev")),
    ("bob", Some("ops")),
    ("dev", Some("ann")),
    ("*", Some("*")),
    ("zoë \"z\"", Some("dev")),
    ("app", Some("system:serviceaccounts:a")),
    ("system:serviceaccount::app", None),
    ("root", Some("system:masters")),
];
/// A group, a plural, and whether it is namespaced.
const RESOURCES: [(&str, &str, bool); 6] = [
    ("", "pods", true),
    ("", "events", true),
    ("", "nodes", false),
    ("", "namespaces", false),
    ("apps", "deployments", true),
    ("events.k8s.io", "events", true),
];

fn some(random: &mut Rng, most: usize, choices: &[&'static str]) -> Vec<&'static str> {
    Vec::from_iter((0..random.usize(1..=most)).map(|_| pick(random, choices)))
}

#[rustfmt::skip]
fn rule(random: &mut Rng) -> Value {
    let mut rule = json!({"verbs": some(random, 3, &["get", "get", "list", "watch", "post", "*", "GET", "g*"])});
    let shape = random.u8(..20);
    if shape < 5 {
        rule["nonResourceURLs"] = json!(some(random, 2, &[
            "/watchcache/a", "/watchcache/a/", "/watchcache/a*", "/watchcache/a/*", "/watchcache/b**", "/watchcache/*/b", "*",
        ]));
    }
    if shape > 3 {
        rule["apiGroups"] = json!(some(random, 2, &["", "", "apps", "events.k8s.io", "*", "*.k8s.io"]));
        rule["resources"] = json!(some(random, 3, &[
            "pods", "events", "nodes", "namespaces", "deployments", "*", "pod", "Pods", "status",
            "pods/status", "pods/log", "nodes/status", "deployments/scale", "*/status", "*/scale", "pods/*", "*/*", "*/", "pods/",
        ]));
        if random.u8(..3) == 0 {
            rule["resourceNames"] = json!(some(random, 2, &["a", "x", "y", "*", ""]));
        }
    }
    rule
}

#[rustfmt::skip]
fn subject(random: &mut Rng) -> Value {
    match random.u8(..10) {
        0..3 => json!({"kind": "User", "name": pick(random, &PEOPLE).0}),
        3 => json!({"kind": "User", "name": pick(random, &["system:serviceaccount:a:app", "system:serviceaccount:b:*", "ops"])}),
        4..6 => json!({"kind": "Group", "name": pick(random, &["dev", "ops", "ann", "*", "bob", "system:serviceaccounts:a", "system:serviceaccounts:b"])}),
        6 => json!({"kind": pick(random, &["user", "Robot"]), "name": "ann"}),
        _ => json!({"kind": "ServiceAccount", "name": pick(random, &["app", "app2", "*"]), "namespace": pick(random, &["a", "ab", "b", "", ""])}),
    }
}

/// Through kube-apiserver if it takes the object, and else straight into etcd.
async fn create(apiserver: &ApiServer, etcd: &Etcd, object: Value) {
    let scope = object["metadata"]["namespace"].as_str();
    let scope = scope.map_or_else(String::new, |name| format!("namespaces/{name}/"));
    let plural = object["kind"].as_str().unwrap().to_lowercase() + "s";
    let path = format!("/apis/{RBAC_V1}/{scope}{plural}");
    let reply = apiserver.http().send("POST", &path, Some(&object)).await;
    match reply.status {
        422 => _ = store(etcd, "/registry", &object).await,
        _ => _ = reply.success(),
    }
}

async fn populate(random: &mut Rng, apiserver: &ApiServer, etcd: &Etcd) {
    for namespace in [None].into_iter().chain(NAMESPACES.map(Some)) {
        let (scope, bindings) = namespace.map_or(("Cluster", 24), |_| ("", 20));
        let metadata = |name: String| match namespace {
            Some(namespace) => json!({"name": name, "namespace": namespace}),
            None => json!({"name": name}),
        };
        for number in 0..12 {
            let rules = Vec::from_iter((0..random.usize(..6)).map(|_| rule(random)));
            let (kind, metadata) = (format!("{scope}Role"), metadata(format!("r{number}")));
            let role =
                json!({"apiVersion": RBAC_V1, "kind": kind, "metadata": metadata, "rules": rules});
            create(apiserver, etcd, role).await;
        }
        for number in 0..bindings {
            let subjects = Vec::from_iter((0..random.usize(..4)).map(|_| subject(random)));
            let kind = pick(random, &["ClusterRole", "ClusterRole", "Role", "Role"]);
            let kind = if random.u8(..20) == 0 { "Other" } else { kind };
            let binding = json!({
                "apiVersion": RBAC_V1,
                "kind": format!("{scope}RoleBinding"),
                "metadata": metadata(format!("b{number}")),
                // The last of these names no role.
                "roleRef": {"kind": kind, "name": format!("r{}", random.u8(..13))},
                "subjects": subjects,
            });
            create(apiserver, etcd, binding).await;
        }
    }
}

/// A method and a path, and the attributes that kube-apiserver takes from them.
fn request(random: &mut Rng) -> (&'static str, String, Value) {
    if random.u8(..6) == 0 {
        let method = pick(random, &["GET", "POST"]);
        let page = pick(random, &["a", "a/", "ab", "a/b", "b", "bb", "c/b"]);
        let path = format!("/watchcache/{page}");
        let attributes = json!({"verb": method.to_lowercase(), "path": path});
        return (method, path, json!({"nonResourceAttributes": attributes}));
    }
    let (group, resource, is_namespaced) = pick(random, &RESOURCES);
    let verb = pick(random, &["get", "get", "list", "watch"]);
    let name = match verb == "get" || random.u8(..3) == 0 {
        true => pick(random, &["a", "x", "y", "*"]),
        false => "",
    };
    let is_scoped = is_namespaced && (verb == "get" || random.u8(..4) > 0);
    let mut namespace = if is_scoped {
        pick(random, &NAMESPACES)
    } else {
        ""
    };
    let mut path = match group {
        "" => "/api/v1/".to_owned(),
        group => format!("/apis/{group}/v1/"),
    };
    if is_scoped {
        path += &format!("namespaces/{namespace}/");
    }
    path += resource;
    let mut subresource = "";
    if verb == "get" {
        subresource = pick(random, &["", "", "status", "log", "scale"]);
        if resource == "namespaces" {
            (namespace, subresource) = (name, pick(random, &["", "status"]));
        }
        path += format!("/{name}/{subresource}").trim_end_matches('/');
    } else {
        path += &format!("?resourceVersion=0&watch={}", verb == "watch");
        if !name.is_empty() {
            path += &format!("&fieldSelector=metadata.name%3D{name}");
        }
    }
    let attributes = json!({"verb": verb, "group": group, "version": "v1", "resource": resource, "subresource": subresource, "namespace": namespace, "name": name});
    ("GET", path, json!({"resourceAttributes": attributes}))
}

async fn review(admin: &Http, mut spec: Value, user: &str, groups: &[String]) -> Value {
    (spec["user"], spec["groups"]) = (json!(user), json!(groups));
    let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
    let reply = admin.send("POST", path, Some(&json!({"spec": spec}))).await;
    reply.success().json()["status"].take()
}

/// Waits until kube-apiserver's authorizer has seen every earlier role and binding.
async fn settle(apiserver: &ApiServer, etcd: &Etcd) {
    let wide = reader("wide", json!({"kind": "User", "name": "wide"}));
    let mut narrow = reader("narrow", json!({"kind": "User", "name": "narrow"}));
    for (object, kind) in narrow.iter_mut().zip(["Role", "RoleBinding"]) {
        (object["kind"], object["metadata"]["namespace"]) = (kind.into(), "a".into());
    }
    narrow[1]["roleRef"]["kind"] = "Role".into();
    for object in wide.into_iter().chain(narrow) {
        create(apiserver, etcd, object).await;
    }
    let asked =
        json!({"resourceAttributes": {"verb": "list", "resource": "configmaps", "namespace": "a"}});
    for user in ["wide", "narrow"] {
        eventually("the last roles hold", async || {
            review(&apiserver.http(), asked.clone(), user, &[]).await["allowed"] == true
        })
        .await;
    }
}

#[tokio::test]
async fn random_requests_are_allowed_just_as_kube_apiserver_allows_them() {
    let (mut random, etcd, nowhere) = (random(), Etcd::start().await, Port::reserve());
    let apiserver = ApiServer::on(etcd.url()).start().await;
    let mut accounts = Vec::new();
    for namespace in NAMESPACES {
        let named = |name| json!({"metadata": {"name": name}});
        apiserver
            .create("/api/v1/namespaces", named(namespace))
            .await;
        for name in ACCOUNTS {
            let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
            apiserver.create(&path, named(name)).await;
            accounts.push((
                namespace,
                name,
                apiserver.token(namespace, name, None).await,
            ));
        }
    }
    populate(&mut random, &apiserver, &etcd).await;
    settle(&apiserver, &etcd).await;

    let sidecar = cut_off(&etcd.url(), &apiserver.pki, &nowhere).verify_tokens(&apiserver);
    let sidecar = sidecar.flag("--log-level=debug").start().await;
    let (http, admin) = (sidecar.http().http2(), apiserver.http());
    let people = PEOPLE.map(|(name, group)| {
        let http = http.identity(&apiserver.pki.client(name, group));
        (
            http,
            name.to_owned(),
            Vec::from_iter(group.map(str::to_owned)),
        )
    });
    let accounts = accounts.iter().map(|(namespace, name, token)| {
        let groups = ["", &format!(":{namespace}")].map(|it| format!("system:serviceaccounts{it}"));
        let user = format!("system:serviceaccount:{namespace}:{name}");
        (http.token(token), user, groups.into())
    });
    let mut users = Vec::from_iter(people.into_iter().chain(accounts));
    for (_, _, groups) in &mut users {
        groups.push("system:authenticated".to_owned());
    }

    let mut reasons = Vec::new();
    for _ in 0..REQUESTS {
        let (http, user, groups) = &users[random.usize(..users.len())];
        let (method, path, attributes) = request(&mut random);
        let ours = async {
            let reply = http.request(method, &path).send().await.unwrap();
            assert!(![401, 403].contains(&reply.status().as_u16()), "{reply:?}");
            reply.status() != 503 || !reply.text().await.unwrap().contains("cannot tell")
        };
        let (ours, theirs) = tokio::join!(ours, review(&admin, attributes, user, groups));
        assert_eq!(theirs["allowed"], ours, "{user} {method} {path}: {theirs}");
        if ours {
            reasons.push(theirs["reason"].as_str().unwrap_or_default().to_owned());
        }
    }
    let allowed = reasons.len();
    assert!(
        (REQUESTS / 20..REQUESTS * 9 / 10).contains(&allowed),
        "{allowed}"
    );

    // Where several bindings of one kind allow a request, kube-apiserver names any of them.
    let (logged, mut same) = (lines(&sidecar, "allowed from the mirror", allowed).await, 0);
    for (line, theirs) in logged.iter().zip(&reasons) {
        let ours = line["reason"].as_str().unwrap();
        let words = |reason: &str, count| Vec::from_iter(reason.split(' ').take(count)).join(" ");
        assert_eq!(words(ours, 4), words(theirs, 4));
        if words(ours, 5) == words(theirs, 5) {
            assert_eq!(ours, theirs);
            same += 1;
        }
    }
    assert!(same > allowed / 2, "{same} of {allowed}");
    println!("{allowed} of {REQUESTS} were allowed, {same} of them by the same binding");
}
