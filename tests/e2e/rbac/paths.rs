//! Selectors on paths beside a kube-apiserver, which knows none: rights, refusals, pages and watches.

use serde_json::json;
use support::{ADMIN, Kubectl, eventually};

use super::{DEFAULT_CONFIGMAPS, World, route};

fn selecting(path: &str, selector: &str) -> String {
    let query = String::from_iter(form_urlencoded::byte_serialize(selector.as_bytes()));
    format!("{path}?fieldSelector={query}")
}

#[tokio::test]
async fn paths_narrow_what_a_caller_may_list_and_are_never_forwarded() {
    let flags = ["--exclude-resources=secrets"];
    let world = World::start(|server| server.user("one", &[]), &flags).await;
    let (apiserver, admin) = (&world.apiserver, world.sidecar.http().token(ADMIN));
    for (name, size) in [("a", "1Gi"), ("b", "100Mi"), ("c", "2G"), ("d", "3G")] {
        let object = json!({"metadata": {"name": name}, "data": {"size": size}});
        apiserver.create(DEFAULT_CONFIGMAPS, object).await;
    }
    let large = ".data.size>0.5Gi";

    let kubectl = Kubectl::secure(&world.sidecar.url("http"), &apiserver.pki.ca(), ADMIN);
    let args = [
        "get",
        "cm",
        "-A",
        "-oname",
        "--chunk-size=2",
        "--field-selector",
        large,
    ];
    assert_eq!(
        kubectl.run(&args).await.success(),
        "configmap/a\nconfigmap/c\nconfigmap/d\n"
    );
    let request =
        json!({"resource": "configmaps", "fieldSelector": format!("{large},metadata.name!=c")});
    let items = world.grpc(ADMIN, "List", request).await.success();
    assert_eq!(items.matches(r#""json":"#).count(), 2, "{items}");

    let revision = world.etcd.revision().await;
    let path = selecting(DEFAULT_CONFIGMAPS, large);
    let mut watch = admin
        .watch(&format!("{path}&watch=1&resourceVersion={revision}"))
        .await;
    for (size, kind) in [
        ("200Mi", None),
        ("1G", Some("ADDED")),
        ("2G", Some("MODIFIED")),
        ("1M", Some("DELETED")),
    ] {
        let patch = json!({"data": {"size": size}});
        apiserver
            .patch(&format!("{DEFAULT_CONFIGMAPS}/b"), patch)
            .await;
        if let Some(kind) = kind {
            assert_eq!(watch.event().await["type"], kind);
        }
    }

    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["a"], "verbs": ["list"]});
    world.grant("one", Some("default"), json!([rule])).await;
    let one = world.sidecar.http().token("one");
    let own = selecting(DEFAULT_CONFIGMAPS, &format!("{large},metadata.name=a"));
    eventually("the right holds", async || one.is_ok(&own).await).await;
    assert_eq!(one.get(&own).await.names(), ["default/a"]);
    for selector in [
        ".metadata.name=a",
        ".data.size notin (x,metadata.name=a,y)",
        r#"!.metadata.ownerReferences[?(@.name=="x,metadata.name=a,y")]"#,
        r".data.size!=x\,metadata.name=a",
    ] {
        let path = selecting(DEFAULT_CONFIGMAPS, selector);
        assert!(admin.is_ok(&path).await, "{selector}");
        assert_eq!(one.get(&path).await.status, 403, "{selector}");
    }

    let impersonating = admin.header("impersonate-user", "one");
    for (http, path, selector, cause) in [
        (
            &admin,
            DEFAULT_CONFIGMAPS,
            ".dta.size",
            r#"no field "dta"; the nearest is "data""#,
        ),
        (
            &admin,
            DEFAULT_CONFIGMAPS,
            ".data[",
            "a bracket is not closed",
        ),
        (&admin, "/api/v1/secrets", ".type", "--exclude-resources"),
        (
            &admin,
            "/api/v1/componentstatuses",
            ".kind",
            "etcd does not hold what it names",
        ),
        (&impersonating, DEFAULT_CONFIGMAPS, large, "it impersonates"),
    ] {
        let reply = http.get(&selecting(path, selector)).await;
        let message = reply.json()["message"].take();
        assert!(
            reply.status == 400 && message.as_str().unwrap().contains(cause),
            "{reply:?}"
        );
        assert!(!route(&reply.headers).starts_with("apiserver"), "{reply:?}");
    }
}
