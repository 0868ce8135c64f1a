//! kube-rs and the Python client, against the sidecar alone.

use std::collections::BTreeSet;
use std::process::Command;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::{reflector, watcher};
use kube::{Api, Client, Config, ResourceExt};
use support::{Etcd, Object, Process, Sidecar, eventually, tool};

use crate::common::{config, store_all};

/// Each ConfigMap's name and revision, straight from etcd.
async fn stored(etcd: &Etcd) -> BTreeSet<(String, String)> {
    let (folder, options) = (
        "/registry/configmaps/a/",
        etcd_client::GetOptions::new().with_prefix(),
    );
    let reply = etcd.kv().get(folder, Some(options)).await.unwrap();
    let pairs = reply.kvs().iter().map(|kv| {
        (
            kv.key_str().unwrap().replace(folder, ""),
            kv.mod_revision().to_string(),
        )
    });
    pairs.collect()
}

#[tokio::test]
async fn a_kube_rs_watcher_stays_equal_to_etcd_in_both_its_modes() {
    let etcd = Etcd::start().await;
    store_all(&etcd, (0..40).map(config)).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let client = Client::try_from(Config::new(sidecar.url("http").parse().unwrap())).unwrap();

    for mode in [
        watcher::Config::default().page_size(7),
        watcher::Config::default().streaming_lists(),
    ] {
        let (store, writer) = reflector::store::<ConfigMap>();
        let events = reflector(writer, watcher(Api::all(client.clone()), mode));
        let following = events.for_each(async |event| drop(event.unwrap()));
        let writing = async {
            for round in 0..3 {
                for step in round * 50..(round + 1) * 50 {
                    let object = config(step * 7 % 60).payload(&step.to_string());
                    etcd.store(&object).await;
                    if step % 4 == 0 {
                        etcd.delete(object.key()).await;
                    }
                }
                let expected = stored(&etcd).await;
                eventually("the store equals etcd", async || {
                    let held = store.state().into_iter();
                    expected
                        == held
                            .map(|map| (map.name_any(), map.resource_version().unwrap()))
                            .collect()
                })
                .await;
            }
        };
        tokio::select! {
            () = following => panic!("the watcher ended"),
            () = writing => {}
        }
    }
}

#[tokio::test]
async fn the_python_client_lists_and_watches() {
    let etcd = Etcd::start().await;
    store_all(&etcd, ["one", "two"].map(|name| Object::pod("a", name))).await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let mut command = Command::new(tool("python-kubernetes"));
    command.args([
        "-u",
        "-c",
        include_str!("follow_pods.py"),
        &sidecar.url("http"),
    ]);
    let python = Process::spawn("python", command);
    python
        .until("has listed", async || python.log().contains("listed"))
        .await;

    etcd.store(&Object::pod("a", "three")).await;
    etcd.store(&Object::pod("a", "one").label("new", "label"))
        .await;
    etcd.delete(Object::pod("a", "two").key()).await;
    assert!(python.exited().await.success());
    assert_eq!(
        python.log(),
        "version 1.34\nfound pods\nlisted one two\nADDED three\nMODIFIED one\nDELETED two\n"
    );
}
