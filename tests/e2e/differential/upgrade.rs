//! One etcd on its way from Kubernetes 1.30 to 1.34, with each release's controller manager at work.

use serde_json::json;
use support::{ApiServer, Etcd, PROTOBUF, Sidecar};

use super::lists::{JSON, at, difference};
use super::resources::discover;
use super::views::{METADATA_LIST, TABLE};
use crate::past::page::Page;

const PAGE: &str = include_str!("../../../docs/upgrade-the-cluster.md");

const SHOP: &str = "/api/v1/namespaces/shop";
const JOBS: &str = "/apis/batch/v1/namespaces/shop/jobs";
const FLAGS: [&str; 2] = [
    "--runtime-config=resource.k8s.io/v1beta1=true",
    "--feature-gates=DynamicResourceAllocation=true",
];

#[tokio::test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "older releases are built for Linux only"
)]
async fn verify_finds_no_difference_on_the_way_from_1_30_to_1_34() {
    let etcd = Etcd::start().await;
    for minor in [30, 32, 33, 34] {
        let flags = if minor == 30 { &[][..] } else { &FLAGS };
        let server = ApiServer::on(etcd.url()).release(minor);
        let apiserver = flags
            .iter()
            .fold(server, |server, flag| server.flag(*flag))
            .start()
            .await;
        let manager = apiserver.controller_manager();
        if minor == 30 {
            apiserver.apply_cluster().await;
        }
        write(&apiserver, minor).await;
        let (admin, pods) = (
            apiserver.http(),
            format!("{SHOP}/pods?labelSelector=job-name%3Dfrom-{minor}"),
        );
        let slices =
            format!("/apis/discovery.k8s.io/v1/endpointslices?labelSelector=from%3D{minor}");
        for path in [pods, slices] {
            let exists = async || !admin.get(&path).await.names().is_empty();
            manager.until(&format!("makes {path}"), exists).await;
        }
        if minor == 30 {
            let slice = etcd
                .get("/registry/endpointslices/shop/from-30")
                .await
                .unwrap();
            assert!(
                slice.value()[4..]
                    .escape_ascii()
                    .to_string()
                    .contains("discovery.k8s.io/v1beta1")
            );
            continue;
        }

        let sidecar = Sidecar::on(etcd.url())
            .flag("--insecure-serve-secrets")
            .flag(format!("--kubernetes-version=1.{minor}"));
        let sidecar = flags
            .iter()
            .fold(sidecar, |sidecar, flag| sidecar.flag(*flag))
            .start()
            .await;
        let variables = vec![
            ("WATCHCACHE_SERVER", sidecar.url("grpc")),
            ("KUBECONFIG", apiserver.kubeconfig()),
        ];
        let mut page = Page::of(PAGE, variables);
        let report = page.run("Compare the answers", &[]).await.stdout;
        // componentstatuses alone is not stored.
        let is_skipped =
            |line: &str| line.starts_with("skipped") && !line.contains("componentstatuses");
        assert!(
            report.contains(": 0 differ.") && !report.lines().any(is_skipped),
            "1.{minor}: {report}"
        );

        let url = sidecar.url("http");
        let values = [("http://127.0.0.1:9381", url.as_str())];
        let counts = page.run("Look for unknown fields", &values).await.stdout;
        assert!(
            counts.contains(r#"resource="pods"} 0"#),
            "1.{minor}: {counts}"
        );
        page.assert_all_were_run();

        let (servers, exact) = ([admin.clone(), sidecar.http()], at(etcd.revision().await));
        let mut faults = Vec::new();
        for resource in discover(&admin).await {
            let path = format!("{}?{exact}", resource.collection());
            for accept in [JSON, TABLE, METADATA_LIST, PROTOBUF] {
                if accept != PROTOBUF || !path.contains("example.com") {
                    faults.extend(difference(&servers, &path, accept, "").await);
                }
            }
        }
        assert!(faults.is_empty(), "1.{minor}:\n{}", faults.join("\n"));

        // This Job has labels only by default, and both of these go by the index.
        let selected = format!("{JOBS}?labelSelector=job-name%3Dfrom-30");
        assert_eq!(
            sidecar.http().get(&selected).await.names(),
            ["shop/from-30"]
        );
        let mut watch = sidecar.http().watch(&format!("{selected}&watch=1")).await;
        assert_eq!(watch.event().await["object"]["metadata"]["name"], "from-30");
    }
}

/// Objects that this release stores otherwise than it, or a later one, serves them.
async fn write(apiserver: &ApiServer, minor: u32) {
    let name = format!("from-{minor}");
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]});
    let external =
        json!({"type": "ExternalName", "externalName": "a.test", "internalTrafficPolicy": "Local"});
    let request = json!({"name": "a", "deviceClassName": "a"});
    let objects = [
        (
            JOBS,
            json!({"metadata": {"name": name}, "spec": {"template": {"spec": pod}}}),
        ),
        (
            &format!("{SHOP}/services"),
            json!({"metadata": {"name": format!("{name}-external")}, "spec": external}),
        ),
        (
            &format!("{SHOP}/services"),
            json!({"metadata": {"name": name, "labels": {"from": minor.to_string()}}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}}),
        ),
        (
            "/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices",
            json!({"metadata": {"name": name}, "addressType": "IPv4", "endpoints": [{"addresses": ["10.1.0.1"], "nodeName": "n1", "zone": "z"}]}),
        ),
        (
            "/apis/resource.k8s.io/v1beta1/namespaces/shop/resourceclaimtemplates",
            json!({"metadata": {"name": name}, "spec": {"spec": {"devices": {"requests": [request]}}}}),
        ),
    ];
    for (path, object) in objects {
        if minor > 30 || !path.contains("resource.k8s.io") {
            apiserver.create(path, object).await;
        }
    }
}
