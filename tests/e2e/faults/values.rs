//! etcd holds something that is no object.

use support::{Etcd, Object, PROTOBUF, Sidecar};

use crate::common::{CONFIGMAPS, PODS, config, rest, store_all, take, watch_from};

#[tokio::test]
async fn a_bad_value_fails_the_reads_that_cover_it_and_no_others() {
    let etcd = Etcd::start().await;
    let good = |namespace| Object::config_map(namespace, "good").label("app", "web");
    store_all(
        &etcd,
        [good("a"), good("b"), good("c"), Object::pod("b", "web")],
    )
    .await;
    let mirrored = Sidecar::on(etcd.url()).start().await;
    let forwarding = Sidecar::on(etcd.url())
        .flag("--feature-gates=ConsistentListFromCache=false")
        .start()
        .await;
    let whole = config("bad").size(100).value();
    let nested = format!(
        r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"managedFields":[{{"fieldsV1":{}1{}}}]}}}}"#,
        r#"{"a":"#.repeat(50_000),
        "}".repeat(50_000)
    );
    let cases: [(&[u8], &[u8], &str); 7] = [
        (b"bad", b"{\"kind\":", "/b/bad"),
        (b"bad", &whole[..whole.len() - 60], "/b/bad"),
        (b"bad", b"", "empty"),
        (b"bad", b"k8s:enc:aescbc:v1:key:\x00\x01", "encrypted"),
        (b"bad", &Object::pod("b", "bad").value(), "Pod"),
        (b"bad", nested.as_bytes(), "levels deep"),
        (b"bad\xff\n", &whole, r"/b/bad\\xff\\n"),
    ];
    for (name, value, cause) in cases {
        let key = [b"/registry/configmaps/b/", name].concat();
        let before = etcd.revision().await;
        let mut covering = mirrored
            .http()
            .watch(&format!(
                "{}&labelSelector=app=web",
                watch_from(CONFIGMAPS, before)
            ))
            .await;
        let mut beside = mirrored
            .http()
            .watch(&watch_from("/api/v1/namespaces/a/configmaps", before))
            .await;
        etcd.put(key.clone(), value).await;
        let later = etcd.store(&good("a")).await;
        assert_eq!(rest(&mut covering).await, ["ERROR 500"]);
        assert_eq!(
            take(&mut beside, 1).await,
            [format!("MODIFIED good {later}")]
        );

        for sidecar in [&mirrored, &forwarding] {
            for query in [
                "",
                "labelSelector=app=web",
                "limit=2",
                "fieldSelector=metadata.namespace=b",
                "watch=1",
            ] {
                // A watch that etcd feeds has sent its head before it meets the value.
                let reply = sidecar.http().get(&format!("{CONFIGMAPS}?{query}")).await;
                let failed = reply.status == 500 || reply.text().contains(r#""type":"ERROR""#);
                assert!(
                    failed
                        && reply.text().contains("/registry/configmaps/b/bad")
                        && reply.text().contains(cause),
                    "{query}: {reply:?}"
                );
            }
            assert_eq!(
                sidecar.http().accept(PROTOBUF).get(CONFIGMAPS).await.status,
                500
            );
            for path in [
                PODS,
                "/api/v1/configmaps?limit=1",
                "/api/v1/namespaces/c/configmaps",
                "/api/v1/configmaps?fieldSelector=metadata.name=good",
                &good("b").path(),
            ] {
                sidecar.http().get(path).await.success();
            }
        }
        etcd.delete(key).await;
        for sidecar in [&mirrored, &forwarding] {
            assert_eq!(
                sidecar.http().get(CONFIGMAPS).await.names(),
                ["a/good", "b/good", "c/good"]
            );
        }
    }
}

#[tokio::test]
async fn a_forwarded_list_that_meets_a_bad_value_late_is_aborted() {
    let etcd = Etcd::start().await;
    for i in 0..60 {
        etcd.store(&config(i).size(300_000)).await;
    }
    etcd.put("/registry/configmaps/z/bad", "").await;
    let forwarding = Sidecar::on(etcd.url())
        .flag("--feature-gates=ConsistentListFromCache=false")
        .start()
        .await;
    for http in [forwarding.http(), forwarding.http().http2()] {
        assert!(
            http.try_get(CONFIGMAPS).await.is_err(),
            "it ended as if it were whole"
        );
        assert_eq!(
            http.get(&format!("{CONFIGMAPS}?resourceVersion=0"))
                .await
                .status,
            500
        );
    }
}

#[tokio::test]
async fn an_unreadable_crd_is_an_error_and_not_a_missing_resource() {
    let etcd = Etcd::start().await;
    let key = "/registry/apiextensions.k8s.io/customresourcedefinitions/widgets.example.com";
    etcd.put(key, "{").await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let reply = sidecar.http().get("/apis/example.com/v1/widgets/red").await;
    assert!(
        reply.status == 500 && reply.text().contains(key),
        "{reply:?}"
    );
    assert_eq!(
        sidecar
            .http()
            .get("/apis/example.com/v1/gadgets")
            .await
            .status,
        404
    );
}
