//! Flags, their other sources, and the messages for getting them wrong.

use support::{Etcd, Object, Port, Sidecar, eventually, run, watchcache};

use crate::common::{CONFIGMAPS, PODS, config};

#[tokio::test]
async fn a_bad_flag_is_named_with_its_remedy() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = format!("--metrics-listen={}", taken.local_addr().unwrap());
    let nowhere = Port::reserve();
    for (flag, remedy) in [
        ("--check-period=5", "such as 500ms"),
        ("--check-period=0s", "longer than zero"),
        ("--check-perod=1s", "--check-period"),
        ("--feature-gates=Watchlist=true", "WatchList"),
        ("--feature-gates=WatchList", "NAME=true"),
        ("--kubernetes-version=1.20", "from 1.32"),
        ("--runtime-config=apps/v9=true", "GROUP/VERSION"),
        ("--runtime-config=api/all=false", "turn one on"),
        (
            "--service-cluster-ip-range=10.96.0.0",
            "such as 10.96.0.0/16",
        ),
        ("--exclude-resources=evnets", "give a plural"),
        ("--history-size=lots", "such as 64KiB"),
        ("--max-lists=0", "from 1"),
        ("--etcd-listen-typo", "--help"),
        ("--metrics-listen=9090", "HOST:PORT"),
        ("--etcd-endpoints=https://127.0.0.1:1", "--etcd-cafile"),
        ("--etcd-certfile=a.pem", "give both"),
        ("--etcd-user=root", "USER:PASSWORD"),
        ("--config=/no/such.yaml", "/no/such.yaml"),
        (&taken, "choose another address with --metrics-listen"),
    ] {
        let mut command = watchcache(&[
            "serve",
            "--http-listen=127.0.0.1:0",
            "--grpc-listen=off",
            flag,
        ]);
        command.env("WATCHCACHE_ETCD_ENDPOINTS", nowhere.url());
        let message = run(command, "").await.failure();
        assert!(message.contains(remedy), "{flag}: {message}");
    }
}

#[tokio::test]
async fn an_unreachable_etcd_is_named_in_the_log_and_in_replies() {
    let nowhere = Port::reserve();
    let sidecar = Sidecar::on(nowhere.url()).start_unready().await;
    eventually("it complains", async || {
        !sidecar.logged("cannot follow etcd").is_empty()
    })
    .await;
    let reply = sidecar.http().get(PODS).await;
    assert_eq!((reply.status, reply.header("retry-after")), (503, "1"));
    for text in [
        sidecar.logged("cannot follow etcd")[0].to_string(),
        reply.text().into(),
    ] {
        assert!(
            [&nowhere.url(), "refused", "--etcd-endpoints"]
                .iter()
                .all(|part| text.contains(part)),
            "{text}"
        );
    }
    assert_eq!(sidecar.http().get("/livez").await.status, 200);
    assert!(sidecar.stop().await.success());
}

#[tokio::test]
async fn flags_win_over_variables_which_win_over_the_file() {
    let etcd = Etcd::start().await;
    for prefix in ["file", "variable", "flag"] {
        etcd.put(
            format!("/{prefix}/configmaps/a/{prefix}"),
            config(prefix).value(),
        )
        .await;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = "\u{feff}# a comment\r\netcd-prefix: /file/\r\ninsecure-serve-secrets: true\r\nfeature-gates: {WatchList: false}\r\n";
    std::fs::write(&file, text).unwrap();
    let from_file = || Sidecar::on(etcd.url()).flag(format!("--config={}", file.path().display()));
    let from_variable = || {
        from_file()
            .env("WATCHCACHE_ETCD_PREFIX", "/variable")
            .env("WATCHCACHE_INSECURE_SERVE_SECRETS", "false")
    };
    let from_flag = from_variable()
        .flag("--etcd-prefix=/flag")
        .flag("--insecure-serve-secrets");
    for (sidecar, name, secrets) in [
        (from_file(), "a/file", 200),
        (from_variable(), "a/variable", 403),
        (from_flag, "a/flag", 200),
    ] {
        let sidecar = sidecar.start().await;
        assert_eq!(sidecar.http().get(CONFIGMAPS).await.names(), [name]);
        assert_eq!(sidecar.http().get("/api/v1/secrets").await.status, secrets);
        let streaming =
            format!("{PODS}?watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan");
        assert_eq!(sidecar.http().get(&streaming).await.status, 422);
    }
}

#[tokio::test]
async fn a_bad_file_is_refused_with_the_setting_at_fault() {
    for (text, fault) in [
        (
            "etcd_endpoint: x",
            r#"unknown setting "etcd_endpoint"; the nearest is "etcd-endpoints""#,
        ),
        ("check-period: soon", r#"setting "check-period""#),
        ("log-level: info\nlog-level: warn", "line 2"),
        ("- a list", "expected lines such as"),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let message = run(
            watchcache(&["serve", "--config", file.path().to_str().unwrap()]),
            "",
        )
        .await
        .failure();
        assert!(message.contains(fault), "{message}");
    }
}

#[tokio::test]
async fn runtime_config_turns_versions_on_and_off() {
    let etcd = Etcd::start().await;
    let paths = [
        "/apis/resource.k8s.io/v1beta2/deviceclasses",
        "/apis/resource.k8s.io/v1beta1/deviceclasses",
        "/apis/resource.k8s.io/v1alpha3/devicetaintrules",
        "/apis/batch/v1/cronjobs",
        "/apis/batch/v1/jobs",
        PODS,
    ];
    for (value, served) in [
        (
            "resource.k8s.io/v1beta2=true,batch/v1/cronjobs=false",
            "+---++",
        ),
        ("", "---+++"),
        ("api/all", "++++++"),
        // The narrower switch wins, even if it comes first.
        (
            "api/alpha=false,resource.k8s.io/v1beta1=0,api/all=true",
            "+--+++",
        ),
        ("batch/v1/jobs=T,batch/v1=false,api/beta=true", "++--++"),
        ("api/ga=false,api/v1=true,api/legacy=true", "-----+"),
        // These name nothing that is stored, or nothing any more.
        (
            "authentication.k8s.io/v1beta1=true,extensions/v1beta1/daemonsets,",
            "---+++",
        ),
    ] {
        let sidecar = Sidecar::on(etcd.url()).flag(format!("--runtime-config={value}"));
        let (sidecar, mut found) = (sidecar.start().await, String::new());
        for path in paths {
            found.push(if sidecar.http().is_ok(path).await {
                '+'
            } else {
                '-'
            });
        }
        assert_eq!(found, served, "{value}");
    }
}

#[tokio::test]
async fn feature_gates_take_names_that_mean_nothing_here() {
    let etcd = Etcd::start().await;
    let gates = "--feature-gates=kube:FromTheFuture=true, kube:WatchList=0,AllAlpha=false";
    let sidecar = Sidecar::on(etcd.url()).flag(gates).start().await;
    let streaming =
        format!("{PODS}?watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan");
    assert_eq!(sidecar.http().get(&streaming).await.status, 422);
}

#[tokio::test]
async fn a_label_selector_is_parsed_as_the_release_parses_it() {
    let etcd = Etcd::start().await;
    for (release, status) in [("1.34", 400), ("1.35", 200)] {
        let sidecar = Sidecar::on(etcd.url()).flag(format!("--kubernetes-version={release}"));
        let path = format!("{PODS}?labelSelector=a+in+(x,,)");
        assert_eq!(sidecar.start().await.http().get(&path).await.status, status);
    }
}

#[tokio::test]
async fn decode_prints_a_stored_value_even_as_etcdctl_writes_it() {
    let value = Object::pod("shop", "web").value();
    for input in [value.clone(), [&value[..], b"\n"].concat()] {
        let json: serde_json::Value =
            serde_json::from_str(&run(watchcache(&["decode"]), input).await.success()).unwrap();
        assert_eq!(
            (&json["kind"], &json["metadata"]["name"]),
            (&"Pod".into(), &"web".into())
        );
    }
    for (input, fault) in [
        (&b"k8s:enc:aescbc:v1:key:x"[..], "encrypted"),
        (&value[..value.len() / 2], "cannot decode"),
        (b"", "empty"),
    ] {
        let message = run(watchcache(&["decode", "-"]), input).await.failure();
        assert!(message.contains(fault), "{message}");
    }
}
