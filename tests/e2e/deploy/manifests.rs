//! kube-apiserver accepts each manifest, and the sidecar runs with each one's arguments.

use bytesize::ByteSize;
use serde_json::{Value, json};
use support::{ADMIN, ApiServer, Etcd, Http, Metrics, Pki, Sidecar, run, watchcache};

use super::{items, path, read, text};
use crate::common::{CONFIGMAPS, config};

#[tokio::test]
async fn kube_apiserver_accepts_the_manifests_and_their_sidecars_serve() {
    let etcd = Etcd::start().await;
    let api = ApiServer::on(etcd.url()).start().await;
    let kubectl = api.kubectl();
    // No controller makes it here, and a pod is refused without it.
    kubectl
        .run(&["create", "serviceaccount", "default", "-n", "kube-system"])
        .await
        .success();
    let restricted = "pod-security.kubernetes.io/warn=restricted";
    kubectl
        .run(&["label", "namespace", "default", restricted])
        .await
        .success();
    let create = async |manifest: String| {
        let command = kubectl.command(&[
            "create",
            "--validate=strict",
            "--warnings-as-errors",
            "-o=json",
            "-f=-",
        ]);
        let created = run(command, manifest).await.success();
        let objects = serde_json::Deserializer::from_str(&created).into_iter::<Value>();
        objects.last().unwrap().unwrap()
    };

    let beside = create(read("deploy/kubeadm/watchcache.yaml")).await;
    api.delete("/api/v1/namespaces/kube-system/pods/watchcache")
        .await;
    let under_rbac = create(read("deploy/rbac/watchcache.yaml")).await;
    let kubeconfig = api
        .pki
        .kubeconfig(&api.url(), api.admit_sidecar().await.user());
    let set = create(read("deploy/statefulset.yaml")).await;
    let etcd_pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "etcd", "namespace": "kube-system"},
        "spec": {
            "hostNetwork": true,
            "containers": [{"name": "etcd", "image": "registry.k8s.io/etcd"}],
            "volumes": [{"name": "etcd-data", "hostPath": {"path": "/var/lib/etcd"}}],
        },
    });
    let patch = path("deploy/kubeadm/patches/etcd+json.yaml");
    let patch = kubectl.command(&[
        "patch",
        "--local",
        "-f=-",
        "-o=json",
        "--type=json",
        "--patch-file",
        &patch,
    ]);
    let inside = create(run(patch, etcd_pod.to_string()).await.success()).await;

    let containers = &inside["spec"]["containers"];
    assert_eq!(containers[0]["name"], "etcd");
    for probe in ["readinessProbe", "startupProbe"] {
        assert_eq!(
            containers[1][probe],
            Value::Null,
            "it would decide etcd's readiness"
        );
    }
    let mut args = Vec::from_iter(items(&containers[1]["args"]).cloned());
    assert_eq!(args.pop().unwrap(), "--oom-score-adj=1000");
    assert_eq!(json!(args), beside["spec"]["containers"][0]["args"]);
    for pod in [&beside, &under_rbac, &inside, &set["spec"]["template"]] {
        let container =
            items(&pod["spec"]["containers"]).find(|container| container["name"] == "watchcache");
        container_serves(container.unwrap(), &kubeconfig).await;
    }
}

async fn container_serves(container: &Value, kubeconfig: &str) {
    assert!(text(&container["image"]).ends_with(concat!(":", env!("CARGO_PKG_VERSION"))));
    let [args, on_ipv6] = ["127.0.0.1", "::1"].map(|address| {
        Vec::from_iter(items(&container["args"]).map(|arg| {
            let variables =
                items(&container["env"]).map(|variable| format!("$({})", text(&variable["name"])));
            variables.fold(text(arg).to_owned(), |arg, variable| {
                arg.replace(&variable, address)
            })
        }))
    });
    assert_they_parse(&on_ipv6).await;
    let metrics = args
        .iter()
        .find(|arg| arg.starts_with("--metrics-listen="))
        .unwrap();
    let probes = ["livenessProbe", "readinessProbe"].map(|probe| &container[probe]["httpGet"]);
    let probes = probes
        .into_iter()
        .filter(|probe| !probe.is_null())
        .map(|probe| {
            let port = items(&container["ports"])
                .find(|port| port["name"] == probe["port"])
                .unwrap();
            assert!(
                metrics.ends_with(&format!(":{}", port["containerPort"])),
                "{probe}"
            );
            text(&probe["path"])
        });
    let provided =
        items(&container["volumeMounts"]).map(|mount| text(&mount["mountPath"]).to_owned());
    let memory = text(&container["resources"]["limits"]["memory"])
        .parse()
        .unwrap();
    serves(
        &args,
        &provided.collect::<Vec<_>>(),
        memory,
        &probes.collect::<Vec<_>>(),
        kubeconfig,
    )
    .await;
}

#[tokio::test]
async fn the_sidecar_of_the_systemd_unit_serves() {
    let unit = read("deploy/systemd/watchcache.service").replace("\\\n", " ");
    let values = |key: &'static str| unit.lines().filter_map(move |line| line.strip_prefix(key));
    let command = values("ExecStart=").flat_map(str::split_whitespace);
    let args: Vec<_> = command
        .skip(1)
        .map(|arg| arg.replace("%d", "/credentials"))
        .collect();
    let credentials = values("LoadCredential=")
        .map(|entry| format!("/credentials/{}", entry.split_once(':').unwrap().0));
    let folders = values("RuntimeDirectory=").map(|name| format!("/run/{name}"));
    // systemd's G is a GiB.
    let memory = format!("{}iB", values("MemoryMax=").next().unwrap())
        .parse()
        .unwrap();
    serves(
        &args,
        &credentials.chain(folders).collect::<Vec<_>>(),
        memory,
        &["/readyz"],
        "",
    )
    .await;
}

/// Every value is parsed, and then a fault of our own ends the run before any is used.
async fn assert_they_parse(args: &[String]) {
    let mut as_written = watchcache(&[]);
    as_written.args(args).arg("--exclude-resources=nonesuch");
    let message = run(as_written, "").await.failure();
    assert!(message.contains("--exclude-resources: "), "{message}");
}

/// Runs these arguments with only their addresses and files exchanged for the test's own. Each file
/// must lie under one of the `provided` paths.
async fn serves(
    args: &[String],
    provided: &[String],
    memory: ByteSize,
    probes: &[&str],
    kubeconfig: &str,
) {
    assert_they_parse(args).await;
    let (pki, sockets) = (Pki::new(), tempfile::tempdir().unwrap());
    let etcd = Etcd::builder().tls(&pki).start().await;
    etcd.store(&config("one")).await;
    let (client, server) = (pki.client("watchcache", None), pki.server());
    let (mut sidecar, mut reader) = (Sidecar::on(etcd.url()), None);
    for arg in &args[1..] {
        let (name, value) = arg.split_once('=').unwrap();
        let file = std::path::Path::new(value.trim_start_matches("unix:"));
        assert!(
            file.is_relative() || provided.iter().any(|path| file.starts_with(path)),
            "nothing provides {arg}"
        );
        let value = match name {
            "--etcd-endpoints" => continue,
            "--oom-score-adj" if !cfg!(target_os = "linux") => continue,
            "--etcd-cafile" | "--client-ca-file" => pki.ca(),
            "--apiserver-kubeconfig" => kubeconfig.to_owned(),
            "--etcd-certfile" => client.cert.clone(),
            "--etcd-keyfile" => client.key.clone(),
            "--tls-cert-file" => server.cert.clone(),
            "--tls-private-key-file" => server.key.clone(),
            _ if value.starts_with("unix:") => format!("unix:{}/{name}", sockets.path().display()),
            _ if name.ends_with("-listen") => "127.0.0.1:0".to_owned(),
            _ => value.to_owned(),
        };
        if name == "--client-allowed-names" {
            reader = Some(pki.client(&value, None));
        }
        sidecar = sidecar.flag(format!("{name}={value}"));
    }
    let sidecar = sidecar.start_unready().await;
    let kubelet = Http::new(&sidecar.url("metrics"));
    for probe in probes.iter().chain(&["/readyz"]) {
        sidecar
            .process
            .until(probe, async || kubelet.is_ok(probe).await)
            .await;
    }
    let http = match reader {
        None if args.iter().any(|arg| arg.starts_with("--apiserver-")) => {
            let url = format!("https://{}", sidecar.address("http"));
            Http::new(&url).trust(&pki.ca()).token(ADMIN)
        }
        None => sidecar.http(),
        Some(reader) => {
            let stranger =
                Http::new(&format!("https://{}", sidecar.address("http"))).trust(&pki.ca());
            assert_eq!(stranger.get(CONFIGMAPS).await.status, 401);
            stranger.identity(&reader)
        }
    };
    assert_eq!(http.get(CONFIGMAPS).await.names(), ["a/one"]);
    let mut scores = args
        .iter()
        .filter_map(|it| it.strip_prefix("--oom-score-adj="));
    if let Some(score) = scores.next().filter(|_| cfg!(target_os = "linux")) {
        let file = format!("/proc/{}/oom_score_adj", sidecar.process.pid());
        assert_eq!(std::fs::read_to_string(file).unwrap().trim(), score);
    }
    assert_budgets_fit(&kubelet.metrics().await, memory);
}

/// The sidecar must reach its own ceiling before the kernel's, even during a rebuild.
pub fn assert_budgets_fit(metrics: &Metrics, memory: ByteSize) {
    let budgets = |labels| {
        metrics
            .sum("watchcache_memory_limit_bytes", labels)
            .unwrap() as u64
    };
    let needed = budgets(&[]) + budgets(&[("use", "mirror")]) + ByteSize::mib(512).as_u64();
    assert!(
        needed <= memory.as_u64(),
        "{memory} is less than {needed} bytes"
    );
}
