//! Whatever the mirror is not sure of goes to kube-apiserver, which also checks what it is sure of.

use serde_json::json;
use support::{ApiServer, Etcd, Http, ISSUER, Pki, Port, Relay, Sidecar, eventually};

use super::signer::{Signer, claims, reference};
use super::{LOCAL_RBAC, all_accounts, core, cut_off, is_undecided, reader, store};
use crate::rbac::{DEFAULT_CONFIGMAPS, RBAC};

/// Needs no etcd, and no fresh mirror.
const CACHED: &str = "/api/v1/namespaces/default/configmaps?resourceVersion=0";
const SUSPENDED: &str = "watchcache_local_decisions_suspended";
const CHECKS: &str = "watchcache_local_decision_checks_total";

#[tokio::test]
async fn nothing_is_decided_from_a_mirror_that_cannot_tell() {
    let (etcd, pki, nowhere) = (Etcd::start().await, Pki::new(), Port::reserve());
    let [role, binding] = reader(
        "all",
        json!({"kind": "Group", "name": "system:authenticated"}),
    );
    let (account, pod) = (core("ServiceAccount", "a", "app"), core("Pod", "a", "web"));
    for object in [&role, &binding, &account, &pod] {
        store(&etcd, "/registry", object).await;
    }
    store(&etcd, "/registry", &core("ConfigMap", "default", "a")).await;
    let (signer, mut bound) = (Signer::new("ES256"), claims("a", "app"));
    bound["kubernetes.io"]["pod"] = reference("web");
    let (token, ann) = (signer.token(&bound), pki.client("ann", None));
    let with = |flag: &str| {
        let sidecar = cut_off(&etcd.url(), &pki, &nowhere).flag(signer.flag());
        sidecar
            .flag(format!("--service-account-issuer={ISSUER}"))
            .flag(flag)
    };
    // Whether the token, and the certificate's right, are left to a review.
    let becomes = async |sidecar: &Sidecar, expected: [bool; 2]| {
        let [bearer, certified] = [sidecar.http().token(&token), sidecar.http().identity(&ann)];
        eventually(&format!("the reviews are {expected:?}"), async || {
            let (first, second) = (bearer.get(CACHED).await, certified.get(CACHED).await);
            let is_decided = first.status == 200 || is_undecided(&first);
            is_decided
                && first.text().contains("cannot tell who is calling") == expected[0]
                && if expected[1] {
                    is_undecided(&second)
                } else {
                    second.status == 200
                }
        })
        .await;
    };
    for (flag, expected) in [
        ("--exclude-resources=pods", [true, false]),
        ("--exclude-resources=serviceaccounts", [true, false]),
        ("--exclude-resources=secrets,nodes", [false, false]),
        ("--exclude-resources=clusterroles", [false, true]),
        ("--max-mirror-size=1KiB", [true, true]),
    ] {
        becomes(&with(flag).start().await, expected).await;
    }

    etcd.process.freeze();
    let sidecar = with("--max-staleness=2s").start_unready().await;
    becomes(&sidecar, [true, true]).await;
    etcd.process.thaw();
    becomes(&sidecar, [false, false]).await;
    etcd.process.freeze();
    becomes(&sidecar, [true, true]).await;
    etcd.process.thaw();

    for (object, expected) in [
        (&pod, [true, false]),
        (&role, [false, true]),
        (&binding, [false, true]),
    ] {
        let key = store(&etcd, "/registry", object).await;
        let (mut newer, mut misplaced) = (object.clone(), object.clone());
        newer["conditions"] = json!(["unknown here"]);
        misplaced["metadata"]["name"] = "another".into();
        let of_rbac = [newer, misplaced]
            .map(|it| it.to_string())
            .into_iter()
            .filter(|_| expected[1]);
        for value in of_rbac.chain(["k8s:enc:aescbc:v1:key:x".to_owned()]) {
            becomes(&sidecar, [false, false]).await;
            etcd.put(&*key, value).await;
            becomes(&sidecar, expected).await;
            store(&etcd, "/registry", object).await;
        }
    }
}

async fn count(sidecar: &Sidecar, name: &str, labels: &[(&str, &str)]) -> f64 {
    sidecar.metrics().await.sum(name, labels).unwrap_or(0.0)
}

/// A new right and a new pod count before the mirror has them, and neither outlives its deletion.
async fn follows_kube_apiserver(etcd: &Etcd, apiserver: &ApiServer) {
    let relay = Relay::to(etcd.address());
    let sidecar = Sidecar::on(relay.url()).rbac(apiserver).await;
    let sidecar = sidecar.verify_tokens(apiserver).flag(LOCAL_RBAC);
    let sidecar = sidecar.flag("--authorization-webhook-cache-authorized-ttl=1h");
    let sidecar = sidecar
        .flag("--authentication-token-webhook-cache-ttl=1h")
        .start()
        .await;
    let accounts = "/api/v1/namespaces/default/serviceaccounts";
    apiserver
        .create(accounts, json!({"metadata": {"name": "app"}}))
        .await;
    let admin = sidecar
        .http()
        .identity(&apiserver.pki.client("root", Some("system:masters")));
    let catch_up = async || {
        let is_from_mirror = async || {
            admin
                .get(accounts)
                .await
                .header("cache-status")
                .contains("hit")
        };
        eventually("the mirror has caught up", is_from_mirror).await;
    };
    catch_up().await;

    relay.stall_watch();
    let [role, binding] = reader("accounts", all_accounts());
    apiserver
        .create(&format!("{RBAC}/clusterroles"), role)
        .await;
    apiserver
        .create(&format!("{RBAC}/clusterrolebindings"), binding)
        .await;
    let spec = json!({"serviceAccountName": "app", "containers": [{"name": "c", "image": "i"}]});
    let pods = "/api/v1/namespaces/default/pods";
    apiserver
        .create(pods, json!({"metadata": {"name": "web"}, "spec": spec}))
        .await;
    let token = apiserver
        .token("default", "app", Some(("Pod", "web")))
        .await;
    let (bearer, direct) = (sidecar.http().token(&token), apiserver.http().token(&token));
    eventually("the role holds", async || direct.is_ok(CACHED).await).await;
    bearer.get(CACHED).await.success();

    relay.heal();
    catch_up().await;
    for kind in ["token", "access"] {
        eventually(&format!("a sample of {kind} agrees"), async || {
            bearer.get(CACHED).await.success();
            count(&sidecar, CHECKS, &[("kind", kind), ("outcome", "agreed")]).await > 0.0
        })
        .await;
    }
    apiserver
        .delete(&format!("{RBAC}/clusterrolebindings/accounts"))
        .await;
    eventually("the role is gone", async || !direct.is_ok(CACHED).await).await;
    catch_up().await;
    assert_eq!(bearer.get(CACHED).await.status, 403);
    apiserver.delete(&format!("{pods}/web")).await;
    catch_up().await;
    assert_eq!(bearer.get(CACHED).await.status, 401);
    assert_eq!(sidecar.metric(SUSPENDED, &[]).await, 0.0);
}

/// `caller` is let in until a sample shows that kube-apiserver refuses it with `code`.
async fn is_corrected(sidecar: &Sidecar, caller: &Http, kind: &str, code: u16) {
    eventually("the mirror lets the caller in", async || {
        caller.get(DEFAULT_CONFIGMAPS).await.status == 200
    })
    .await;
    eventually("the disagreement is counted", async || {
        caller.get(DEFAULT_CONFIGMAPS).await;
        count(sidecar, CHECKS, &[("kind", kind), ("outcome", "disagreed")]).await == 1.0
    })
    .await;
    assert_eq!(caller.get(DEFAULT_CONFIGMAPS).await.status, code);
    assert_eq!(sidecar.metric(SUSPENDED, &[]).await, 1.0);
    eventually("it is logged", async || {
        sidecar.logged("disagrees").len() == 1
    })
    .await;
}

#[tokio::test]
async fn kube_apiserver_has_the_last_word() {
    let etcd = Etcd::start().await;
    let apiserver = ApiServer::on(etcd.url()).start().await;
    apiserver.admit_sidecar().await;

    // Under another prefix lies a right that kube-apiserver knows nothing of.
    let mut objects = Vec::from(reader(
        "all",
        json!({"kind": "Group", "name": "system:authenticated"}),
    ));
    objects.push(core("ConfigMap", "default", "c"));
    for object in &objects {
        store(&etcd, "/other", object).await;
    }
    let wrong_right = async {
        let sidecar = Sidecar::on(etcd.url()).rbac(&apiserver).await;
        let sidecar = sidecar
            .flag("--etcd-prefix=/other")
            .flag(LOCAL_RBAC)
            .start()
            .await;
        let ann = sidecar.http().identity(&apiserver.pki.client("ann", None));
        is_corrected(&sidecar, &ann, "access", 403).await;
    };
    let wrong_key = async {
        let (signer, claims) = (Signer::new("ES256"), claims("default", "trusted"));
        let subject = json!({"kind": "ServiceAccount", "name": "trusted", "namespace": "default"});
        let account = core("ServiceAccount", "default", "trusted");
        for object in reader("trusted", subject).iter().chain([&account]) {
            store(&etcd, "/registry", object).await;
        }
        let sidecar = Sidecar::on(etcd.url()).rbac(&apiserver).await;
        let sidecar = sidecar.verify_tokens(&apiserver).flag(signer.flag());
        let sidecar = sidecar.flag(LOCAL_RBAC).start().await;
        let token = signer.token(&claims);
        is_corrected(&sidecar, &sidecar.http().token(&token), "token", 401).await;
        assert!(!sidecar.process.log().contains(&token));
    };
    tokio::join!(
        wrong_right,
        wrong_key,
        follows_kube_apiserver(&etcd, &apiserver)
    );
}
