//! `make check-image`: the Dockerfile's last stage, built and run by buildah with no daemon.
//! No base image is pulled: a folder with the tests' own binary stands for the build stage.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use serde_json::Value;
use support::{Etcd, Http, Process, run, tool, watchcache};
use tempfile::TempDir;

use super::install::HOST;
use super::kubeadm::Cluster;
use super::kubelet::{Container, Kubelet};
use super::moving::{INSTALL, MOVE, PAGE, deploy_the_operator};
use super::{items, path, text};
use crate::common::{CONFIGMAPS, config};

const NAME: &str = concat!("localhost/watchcache:", env!("CARGO_PKG_VERSION"));
const ETCD_HOST: &str = "etcd.test";

/// The image, in a store of its own.
struct Image {
    folder: TempDir,
    entrypoint: Vec<String>,
}

impl Image {
    async fn build() -> Self {
        let mut image = Self {
            folder: TempDir::new().unwrap(),
            entrypoint: Vec::new(),
        };
        let policy = r#"{"default": [{"type": "insecureAcceptAnything"}]}"#;
        fs::write(image.file("policy.json"), policy).unwrap();
        let mut stage = Command::new(path("scripts/image-root"));
        stage
            .arg(watchcache(&[]).get_program())
            .arg(image.file("stage/image"));
        run(stage, "").await.success();

        let (offline, stage) = (image.offline().join(" "), image.file("stage"));
        let mut make = Command::new("make");
        make.env_remove("MAKEFLAGS")
            .args(["--directory", &path(""), "image"])
            .arg(format!("BUILDER={}", image.buildah().join(" ")))
            .arg(format!(
                "ARGS=--isolation=chroot {offline} --build-context=build={stage}"
            ));
        run(make, "").await.success();

        let inspected = run(image.command(&["inspect", "--type=image", NAME]), "").await;
        let inspected: Value = serde_json::from_str(&inspected.success()).unwrap();
        let entrypoint = items(&inspected["OCIv1"]["config"]["Entrypoint"]);
        image.entrypoint = entrypoint.map(|word| text(word).to_owned()).collect();
        image
    }

    fn file(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    fn buildah(&self) -> [String; 4] {
        [
            tool("buildah").display().to_string(),
            "--storage-driver=vfs".into(),
            format!("--root={}", self.file("store")),
            format!("--runroot={}", self.file("run")),
        ]
    }

    fn offline(&self) -> [String; 2] {
        let policy = format!("--signature-policy={}", self.file("policy.json"));
        ["--pull-never".into(), policy]
    }

    /// In a namespace of processes, since a container would outlive a buildah that is killed.
    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("unshare");
        command
            .args(["--pid", "--fork", "--kill-child", "--mount-proc"])
            .args(self.buildah())
            .args(args);
        command
    }

    /// A command for a new container with no capabilities. Its program is still to be added.
    async fn run(&self, flags: &[String]) -> Command {
        let mut from = self.command(&["from"]);
        from.args([HOST, ETCD_HOST].map(|host| format!("--add-host={host}:127.0.0.1")))
            .args(self.offline())
            .arg(NAME);
        let container = run(from, "").await.success();
        let mut command = self.command(&["run", "--isolation=chroot", "--cap-drop=ALL"]);
        command.args(flags).args([container.trim(), "--"]);
        command
    }
}

/// buildah's flags for the user, the variables and the mounts of a pod's container.
fn flags_of(container: &Container) -> Vec<String> {
    let user = container.spec()["securityContext"].get("runAsUser");
    let variables = container.env.iter();
    let variables = variables.map(|(name, value)| format!("--env={name}={value}"));
    let mounts = container.mount_paths().map(|path| {
        let source = container.file(path).canonicalize().unwrap();
        format!("--volume={}:{path}:ro", source.display())
    });
    let user = user.map(|user| format!("--user={user}"));
    variables.chain(mounts).chain(user).collect()
}

#[tokio::test]
#[ignore = "needs buildah and root: run make check-image"]
async fn the_image_serves_as_its_own_user_and_as_the_charts_pod() {
    let image = Image::build().await;
    it_finds_etcd_by_name_as_its_own_user(&image).await;

    let cluster = Cluster::start("RSA-2048").await;
    let mut page = cluster.page(PAGE);
    let own_ports = format!("{} --set", cluster.values_flag());
    page.run(INSTALL, &[("--set", &own_ports)]).await;
    let mut sidecars = Kubelet::of(&cluster, "kube-system", "watchcache");
    let container = sidecars.next().await;
    assert_eq!(container.spec()["image"], NAME);
    let mut command = image.run(&flags_of(&container)).await;
    command.args(&image.entrypoint).args(container.args());
    let _sidecar = container.serve_with(command).await;

    // With no kubeconfig, kubectl is client-go as any controller has it.
    let mut operators = deploy_the_operator(&cluster).await;
    operators.next().await;
    let port = cluster.sidecar_port().to_string();
    page.run(MOVE, &[("9379", &port)]).await;
    let moved = operators.next().await;
    let mut flags = flags_of(&moved);
    let kubectl = tool("kubectl").canonicalize().unwrap();
    flags.push(format!("--volume={}:/kubectl:ro", kubectl.display()));
    for (args, printed, route) in [
        ("create configmap moved", "moved created", "apiserver-write"),
        ("get configmaps", "moved", "watchcache; hit"),
    ] {
        let mut command = image.run(&flags).await;
        command.args(["/kubectl", "--v=8"]).args(args.split(' '));
        let output = run(command, "").await;
        assert!(output.stderr.contains(route), "{output:#?}");
        assert!(output.success().contains(printed));
    }
}

async fn it_finds_etcd_by_name_as_its_own_user(image: &Image) {
    let (etcd, sockets) = (Etcd::start().await, TempDir::new().unwrap());
    etcd.store(&config("one")).await;
    fs::set_permissions(&sockets, Permissions::from_mode(0o777)).unwrap();
    let volume = format!("--volume={}:/sockets", sockets.path().display());
    let endpoint = format!("http://{ETCD_HOST}:{}", etcd.address().port());
    let mut command = image.run(&[volume]).await;
    command
        .args(&image.entrypoint)
        .args(["serve", "--etcd-endpoints", &endpoint])
        .args(["--http-listen=unix:/sockets/http", "--grpc-listen=off"]);
    let sidecar = Process::spawn("the image", command);
    let socket = sockets.path().join("http");
    let http = Http::new(&format!("unix:{}", socket.display()));
    let is_ready = async || http.is_ok("/readyz").await;
    sidecar.until("is ready", is_ready).await;
    assert_eq!(http.get(CONFIGMAPS).await.names(), ["a/one"]);
    assert_eq!(socket.metadata().unwrap().uid(), 65532);
}
