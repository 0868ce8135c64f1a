//! The recipes of docs/incidents.md, against a real controller manager.
//!
//! To add one, give it a heading there, and a `page.run` with a check of its output here.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use support::{ApiServer, Etcd, Process, Sidecar, run};

use super::commands::now;
use super::page::Page;
use super::{assert_has, items, objects, parsed, text};
use crate::commands::on;

const SHOP: &str = include_str!("../../data/shop.yaml");
const NAMESPACE: &str = "/api/v1/namespaces/shop";
const APPS: &str = "/apis/apps/v1/namespaces/shop";
const JOBS: &str = "/apis/batch/v1/namespaces/shop/jobs";
const OFFERS: &str = "/apis/shop.example/v1/namespaces/shop/offers";

struct World {
    manager: Process,
    sidecar: Sidecar,
    api: ApiServer,
    etcd: Etcd,
}

#[tokio::test]
async fn every_recipe_works_and_a_namespace_comes_back_from_history_and_from_a_backup() {
    let world = World::start().await;
    let page = &mut Page::new(&world.sidecar, &world.api);
    questions(&world, page).await;

    let (before, backup) = (world.contents().await, world.etcd.snapshot().await);
    std::fs::copy(backup, page.file("backup.db")).unwrap();
    world.delete_namespace().await;
    from_history(&world, page).await;
    assert_eq!(world.contents().await, before);

    world.delete_namespace().await;
    let heading = "Bring it back from a backup";
    let server = page.spawn(heading);
    let is_ready = async || server.log().contains("the mirror is ready");
    server.until("is ready", is_ready).await;
    assert_has(&page.run(heading, &[]).await.stdout, &["0/2"]);
    assert_eq!(world.contents().await, before);
    page.assert_all_were_run();

    a_deleted_crd_comes_back(&world).await;
}

/// The recipes that only ask.
async fn questions(world: &World, page: &mut Page) {
    let output = page.run("Which pods run this image?", &[]).await;
    assert_has(&output.stdout, &["shop", "bare"]);
    assert_eq!(output.stdout.lines().count(), 2, "{output:#?}");

    let earlier = now(&world.sidecar).await.to_string();
    let path = format!("{APPS}/deployments/web?fieldManager=night-shift");
    let patch = json!({"spec": {"replicas": 2}});
    world.api.patch(&path, patch).await;

    let output = page.run("What changed in the last ten minutes?", &[]).await;
    let row = output.stdout.lines().find(|it| it.contains("night-shift"));
    assert_has(row.unwrap(), &["MODIFIED", "apps/web", ".spec.replicas"]);
    assert_has(&output.stdout, &["+  replicas: 2"]);

    let output = page
        .run("What did it look like before?", &[("10m", &earlier)])
        .await;
    let deployment: Value = serde_saphyr::from_str(&output.stdout).unwrap();
    assert_eq!(deployment["spec"]["replicas"], 1);
}

async fn from_history(world: &World, page: &mut Page) {
    let heading = "Bring back a deleted namespace";
    let table = page.run(heading, &[]).await.stdout;
    let row = table.lines().find(|it| it.contains("deletionTimestamp"));
    let revision = row.unwrap().split_whitespace().nth(1).unwrap();
    let before = (revision.parse::<i64>().unwrap() - 1).to_string();
    let output = page.run(heading, &[("4710", &before)]).await;
    assert!(output.stdout.starts_with("namespace/shop created"));
    assert_has(
        &output.stderr,
        &[
            "left out jobs.batch finished: a finished Job would run again",
            "left out pods running-",
            "left out replicasets.apps web-",
            "left out configmaps kube-root-ca.crt",
            "left out serviceaccounts default",
            "left out endpoints headless, web:",
            "left out events ",
            "persistentvolumeclaims/data will not find its volume shop-data",
            "configmaps/owned loses its owner references",
            "History reaches from revision",
        ],
    );
    let manifests = std::fs::read_to_string(page.file("shop.yaml")).unwrap();
    for assigned in [
        "uid",
        "resourceVersion",
        "status:",
        "managedFields",
        "ownerReferences",
    ] {
        assert!(!manifests.contains(assigned), "{assigned}: {manifests}");
    }
    assert_eq!(manifests.matches("nodePort:").count(), 1);
    assert_eq!(manifests.matches("clusterIP:").count(), 2);
    let finished = world.api.http().get(&format!("{JOBS}/finished")).await;
    assert_eq!(finished.status, 404);
    let late = on(&world.sidecar, &format!("export -n shop --at {revision}")).await;
    assert_has(&late.stderr, &["was already being deleted"]);

    let claim = format!("{NAMESPACE}/persistentvolumeclaims/data");
    assert_eq!(world.get(&claim).await["status"]["phase"], "Pending");
    page.run("Give a restored claim its volume", &[]).await;
    let is_bound = async || world.get(&claim).await["status"]["phase"] == "Bound";
    world.manager.until("binds the claim", is_bound).await;
}

async fn a_deleted_crd_comes_back(world: &World) {
    let (api, before) = (&world.api, world.etcd.revision().await);
    let definition = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/offers.shop.example";
    api.delete(definition).await;
    let is_gone = async || api.http().get(definition).await.status == 404;
    api.process.until("deletes the CRD", is_gone).await;
    let line = format!("export offers -n shop -o json --at {before}");
    let list = parsed(on(&world.sidecar, &line).await);
    assert_eq!(objects(&list).len(), 2);
    let is_back = async || {
        let create = api.kubectl().command(&["create", "-f", "-"]);
        run(create, list.to_string()).await;
        api.http().is_ok(&format!("{OFFERS}/sale")).await
    };
    api.process.until("has the offer again", is_back).await;
}

impl World {
    async fn start() -> Self {
        let etcd = Etcd::start().await;
        let api = ApiServer::on(etcd.url()).start().await;
        api.kubectl().apply(SHOP).await.success();
        let sidecar = Sidecar::on(etcd.url()).flag("--insecure-serve-secrets");
        let world = Self {
            manager: api.controller_manager(),
            sidecar: sidecar.start().await,
            api,
            etcd,
        };
        let (api, manager) = (&world.api, &world.manager);
        let offer = json!({"apiVersion": "shop.example/v1", "kind": "Offer", "metadata": {"name": "sale"}, "spec": {"percent": 12.5}});
        let accepts = async || api.http().send("POST", OFFERS, Some(&offer)).await.status == 201;
        api.process.until("accepts an offer", accepts).await;
        let uid = &world.get(&format!("{APPS}/deployments/web")).await["metadata"]["uid"];
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": uid});
        let owned = json!({"metadata": {"name": "owned", "ownerReferences": [owner]}});
        api.create(&format!("{NAMESPACE}/configmaps"), owned).await;
        for (path, sign) in [
            (format!("{JOBS}/finished"), r#""Complete""#),
            (format!("{NAMESPACE}/persistentvolumeclaims/data"), "Bound"),
            (format!("{NAMESPACE}/events"), "SuccessfulCreate"),
        ] {
            let shows = async || world.get(&path).await.to_string().contains(sign);
            manager.until(&format!("updates {path}"), shows).await;
        }
        world
    }

    async fn get(&self, path: &str) -> Value {
        self.api.http().get(path).await.json()
    }

    async fn delete_namespace(&self) {
        self.api.delete(NAMESPACE).await;
        let is_gone = async || self.api.http().get(NAMESPACE).await.status == 404;
        self.manager.until("deletes the namespace", is_gone).await;
    }

    /// What kube-apiserver has in the namespace once the controllers have made their part, without
    /// what differs each time that an object is made.
    async fn contents(&self) -> BTreeMap<String, Value> {
        for (resource, count) in [
            ("pods", 4),
            ("endpoints", 3),
            ("serviceaccounts", 2),
            ("configmaps", 3),
        ] {
            let path = format!("{NAMESPACE}/{resource}");
            let is_whole = async || items(&self.get(&path).await["items"]).count() == count;
            self.manager.until(&format!("fills {path}"), is_whole).await;
        }
        let kinds = "cm,secrets,sa,rolebindings,svc,ep,deploy,pods,jobs,pvc,quota,offers";
        let get = ["get", kinds, "-n", "shop", "-o", "json"];
        let list = parsed(self.api.kubectl().run(&get).await);
        let namespace = self.get(NAMESPACE).await;
        let mut contents = BTreeMap::new();
        for mut object in items(&list["items"]).chain([&namespace]).cloned() {
            let (metadata, _) = (object["metadata"].take(), object["status"].take());
            let name = format!("{}/{}", text(&object["kind"]), text(&metadata["name"]));
            object["labels"] = metadata["labels"].clone();
            let anew: &[&str] = match &*name {
                _ if metadata["generateName"].is_string() => continue,
                "Job/finished" => continue,
                "Service/web" => &[
                    "/spec/clusterIP",
                    "/spec/clusterIPs",
                    "/spec/ports/1/nodePort",
                ],
                _ => &[],
            };
            for path in anew {
                object.pointer_mut(path).unwrap().take();
            }
            let object = object.to_string().replace(text(&metadata["uid"]), "UID");
            contents.insert(name, serde_json::from_str(&object).unwrap());
        }
        assert_eq!(contents.len(), 20, "{:?}", contents.keys());
        contents
    }
}
