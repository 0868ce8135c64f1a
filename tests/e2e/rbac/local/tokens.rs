//! Random tokens, good and bad: the mirror gives each the user that a TokenReview does, or none.

use std::collections::BTreeMap;
use std::fs;

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, json};
use support::{ApiServer, Etcd, ISSUER, Pki, Port, Sidecar, eventually};

use super::signer::{Signer, claims, encode, now, reference};
use super::{all_accounts, core, cut_off, is_undecided, lines, pick, random, reader, store};
use crate::rbac::DEFAULT_CONFIGMAPS;

const TOKENS: usize = 2000;
const OLD_ISSUER: &str = "https://old.example";
const AUDIENCES: &str = "--api-audiences=api,https://kubernetes.default.svc";
const KINDS: [(&str, &str); 4] = [
    ("serviceaccount", "ServiceAccount"),
    ("pod", "Pod"),
    ("secret", "Secret"),
    ("node", "Node"),
];

/// What the sidecar alone makes of a token.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Accepted,
    Refused,
    Reviewed,
}

/// An object whose deletionTimestamp is this many seconds from now.
fn ending(kind: &str, name: &str, seconds: i64) -> Value {
    let (mut object, time) = (
        core(kind, "a", name),
        Timestamp::from_second(now() + seconds),
    );
    object["metadata"]["deletionTimestamp"] = time.unwrap().to_string().into();
    object
}

/// Mostly one that exists. Those of the namespace `b` have other names than those of `a`.
fn object(random: &mut Rng) -> Value {
    match random.u8(..16) {
        0 => reference(pick(random, &["absent", "deleted", "other"])),
        1 => json!({"name": "live", "uid": pick(random, &["uid-ending", "UID-LIVE", ""])}),
        2..6 => reference("ending"),
        _ => reference("live"),
    }
}

/// Claims that are signed as they should be. The times lie half a minute either side of each limit.
fn sound_claims(random: &mut Rng) -> Value {
    let mut claims = claims(if random.u8(..20) == 0 { "b" } else { "a" }, "live");
    let bound = &mut claims["kubernetes.io"];
    bound["serviceaccount"] = object(random);
    for claim in ["pod", "secret", "node"] {
        if random.u8(..3) == 0 {
            bound[claim] = object(random);
        }
    }
    if random.u8(..4) == 0 {
        bound["warnafter"] = json!(now() + pick(random, &[-3600, 3600]));
    }
    for (claim, past_the_limit) in [("exp", -1), ("nbf", 1), ("iat", 1)] {
        match random.u8(..16) {
            0 => claims[claim] = json!(now() + 90 * past_the_limit),
            1 | 2 => claims[claim] = json!(now() + 30 * past_the_limit),
            3 => _ = claims.as_object_mut().unwrap().remove(claim),
            4 if random.u8(..4) == 0 => claims[claim] = json!(0),
            _ => {}
        }
    }
    claims["iss"] = pick(random, &[ISSUER, OLD_ISSUER]).into();
    let audiences = json!([[ISSUER], ["vault", "api"], "api", []]);
    match audiences.get(random.usize(..5)) {
        Some(audience) => claims["aud"] = audience.clone(),
        None => _ = claims.as_object_mut().unwrap().remove("aud"),
    }
    claims["sub"] = pick(random, &["system:serviceaccount:a:live", "admin"]).into();
    if random.bool() {
        claims["jti"] = random.u64(..).to_string().into();
    }
    // So that kube-apiserver remembers nothing of it.
    claims["serial"] = random.u32(..).into();
    claims
}

/// A token, and whether only kube-apiserver can judge it.
fn token(random: &mut Rng, signers: &[Signer], stranger: &Signer) -> (String, bool) {
    let signer = &signers[pick(random, &[0, 1, 1, 1, 1, 1, 2, 3])];
    let (mut header, mut claims) = (signer.header(), sound_claims(random));
    match random.u8(..6) {
        0 => _ = header.as_object_mut().unwrap().remove("kid"),
        1 => header["typ"] = "JWT".into(),
        _ => {}
    }
    let good = signer.sign(&header, &claims);
    let (start, signature) = good.rsplit_once('.').unwrap();
    match random.u8(..40) {
        0 => return (stranger.sign(&header, &claims), true),
        1 => return (stranger.token(&claims), true),
        2 => {
            return (
                pick(random, &[start, &format!("{start}."), "a.b.c"]).into(),
                true,
            );
        }
        3 => return (format!("{good}.{signature}"), true),
        4 => {
            claims["serial"] = "changed".into();
            let [header, claims] = [header, claims].map(|it| encode(it.to_string()));
            return (format!("{header}.{claims}.{signature}"), true);
        }
        5 => header["alg"] = pick(random, &["none", "HS256", "RS512", "es256", ""]).into(),
        6 => header["kid"] = stranger.header()["kid"].take(),
        7 => header["crit"] = json!(["exp"]),
        8 => claims["iss"] = pick(random, &["", "api", "https://old.example/"]).into(),
        9 => claims["aud"] = json!([pick(random, &["vault", "API", "", OLD_ISSUER])]),
        10 => claims[pick(random, &["exp", "nbf", "kubernetes.io"])] = "text".into(),
        11 => claims["kubernetes.io"]["newer"] = reference("live"),
        12 => claims["aud"] = Value::Null,
        _ => return (good, false),
    }
    (signer.sign(&header, &claims), true)
}

#[tokio::test]
async fn random_tokens_have_just_the_users_that_kube_apiserver_gives_them() {
    let (mut random, etcd, nowhere) = (random(), Etcd::start().await, Port::reserve());
    let signers = ["RS256", "ES256", "ES384", "ES512"].map(Signer::new);
    let stranger = Signer::new("ES256");
    let mut flags = Vec::from_iter(signers.iter().map(Signer::flag));
    flags.extend([
        AUDIENCES.into(),
        format!("--service-account-issuer={OLD_ISSUER}"),
    ]);
    let mut objects = Vec::from(reader("accounts", all_accounts()));
    for (_, kind) in KINDS {
        objects.extend([core(kind, "a", "live"), core(kind, "b", "other")]);
        objects.extend([ending(kind, "ending", 3600), ending(kind, "deleted", -3600)]);
    }
    for object in &objects {
        store(&etcd, "/registry", object).await;
    }
    let apiserver = flags
        .iter()
        .fold(ApiServer::on(etcd.url()), |all, it| all.flag(it));
    let apiserver = apiserver.start().await;
    let sidecar = cut_off(&etcd.url(), &apiserver.pki, &nowhere).verify_tokens(&apiserver);
    let sidecar = flags.iter().fold(sidecar, |all, it| all.flag(it));
    let sidecar = sidecar.flag("--log-level=debug").start().await;

    let (http, admin) = (sidecar.http(), apiserver.http());
    let (mut users, mut counts) = (Vec::new(), BTreeMap::new());
    let mut compare = async |token: &str, is_foreign: bool| {
        let (bearer, spec) = (http.token(token), json!({"spec": {"token": token}}));
        let path = format!("{DEFAULT_CONFIGMAPS}?resourceVersion=0");
        let review = admin.send(
            "POST",
            "/apis/authentication.k8s.io/v1/tokenreviews",
            Some(&spec),
        );
        let (reply, review) = tokio::join!(bearer.get(&path), review);
        let mut review = review.success().json()["status"].take();
        let ours = match reply.status {
            200 => Outcome::Accepted,
            401 => Outcome::Refused,
            _ if is_undecided(&reply) => Outcome::Reviewed,
            _ => panic!("{reply:?}"),
        };
        let expected = match review["authenticated"] == true {
            _ if is_foreign => Outcome::Reviewed,
            true => Outcome::Accepted,
            false => Outcome::Refused,
        };
        assert_eq!(ours, expected, "{token}: {review}");
        if ours != Outcome::Reviewed {
            users.push((ours == Outcome::Accepted).then(|| review["user"].take()));
        }
        *counts.entry(ours).or_insert(0) += 1;
        ours
    };
    for _ in 0..TOKENS {
        let (token, is_foreign) = token(&mut random, &signers, &stranger);
        compare(&token, is_foreign).await;
    }

    // An object counts for a minute past its deletionTimestamp.
    for (claim, kind) in KINDS {
        for (seconds, expected) in [(-30, Outcome::Accepted), (-90, Outcome::Refused)] {
            let (name, mut claims) = (format!("at{seconds}"), claims("a", "live"));
            store(&etcd, "/registry", &ending(kind, &name, seconds)).await;
            claims["kubernetes.io"][claim] = reference(&name);
            assert_eq!(compare(&signers[1].token(&claims), false).await, expected);
        }
    }

    // kube-apiserver's own tokens, for objects that it has stored.
    let pod = json!({"nodeName": "real", "serviceAccountName": "real", "containers": [{"name": "c", "image": "i"}]});
    for (collection, kind, spec) in [
        ("namespaces/default/serviceaccounts", None, json!({})),
        ("nodes", Some("Node"), json!({})),
        ("namespaces/default/secrets", Some("Secret"), json!({})),
        ("namespaces/default/pods", Some("Pod"), pod),
    ] {
        let object = json!({"metadata": {"name": "real"}, "spec": spec});
        apiserver
            .create(&format!("/api/v1/{collection}"), object)
            .await;
        let token = apiserver.token("default", "real", kind.map(|it| (it, "real")));
        assert_eq!(compare(&token.await, false).await, Outcome::Accepted);
    }

    let logged = lines(&sidecar, "judged a token", users.len()).await;
    for (line, theirs) in logged.iter().zip(users) {
        let mut ours: Value = serde_json::from_str(line["user"].as_str().unwrap()).unwrap();
        ours.as_object_mut()
            .unwrap()
            .retain(|_, part| *part != json!({}));
        assert_eq!((line["is_valid"] == true).then_some(ours), theirs);
    }
    assert!(counts.len() == 3 && counts.values().all(|&count| count > TOKENS / 10));
    println!("{counts:?}");
}

#[tokio::test]
async fn a_key_file_is_read_in_every_form_and_again_when_it_changes() {
    let (etcd, pki, nowhere) = (Etcd::start().await, Pki::new(), Port::reserve());
    let account = core("ServiceAccount", "a", "app");
    for object in reader("accounts", all_accounts()).iter().chain([&account]) {
        store(&etcd, "/registry", object).await;
    }
    store(&etcd, "/registry", &core("ConfigMap", "default", "a")).await;
    let mut signers = ["RS256", "RS256", "ES256", "ES384", "ES256"].map(Signer::new);
    let certified = pki.client("tokens", None);
    signers[4].key = certified.private_key();
    let forms = [
        signers[0].key.rsa().unwrap().public_key_to_pem_pkcs1(),
        signers[1].key.rsa().unwrap().private_key_to_pem(),
        signers[2].key.ec_key().unwrap().private_key_to_pem(),
        signers[3].key.private_key_to_pem_pkcs8(),
        Ok(fs::read(&certified.cert).unwrap()),
    ];
    let text = forms.map(|form| String::from_utf8(form.unwrap()).unwrap());
    let file = &signers[0].file;
    let saved_on_windows = format!("\u{feff}{}", text.join("# next\n").replace('\n', "\r\n"));
    fs::write(file, saved_on_windows).unwrap();
    let issuer = format!("--service-account-issuer={ISSUER}");
    let on = || cut_off(&etcd.url(), &pki, &nowhere);
    let sidecar = on().flag(signers[0].flag()).flag(&issuer).start().await;
    let bearers = signers
        .each_ref()
        .map(|it| sidecar.http().token(&it.token(&claims("a", "app"))));
    for bearer in &bearers {
        bearer.get(DEFAULT_CONFIGMAPS).await.success();
    }
    fs::write(file, &text[1]).unwrap();
    eventually("the first key is forgotten", async || {
        is_undecided(&bearers[0].get(DEFAULT_CONFIGMAPS).await)
    })
    .await;
    bearers[1].get(DEFAULT_CONFIGMAPS).await.success();

    let short = openssl::rsa::Rsa::generate(1024)
        .unwrap()
        .public_key_to_pem();
    let with = |text: &[u8]| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let flag = format!("--service-account-key-file={}", file.path().display());
        (on().flag(flag).flag(&issuer), Some(file))
    };
    let alone = Sidecar::on(etcd.url());
    for ((sidecar, _file), message) in [
        (with(b""), "holds no key"),
        (with(&text[1].as_bytes()[..200]), "damaged"),
        (with(&short.unwrap()), "2048"),
        ((on().flag(&issuer), None), "give both"),
        ((on().flag(signers[1].flag()), None), "give both"),
        (
            (on().flag("--authorization-mode=Node"), None),
            "write Webhook or RBAC,Webhook",
        ),
        (
            (alone.flag(super::LOCAL_RBAC), None),
            "need --apiserver-kubeconfig",
        ),
    ] {
        let sidecar = sidecar.spawn();
        assert!(!sidecar.process.exited().await.success());
        let log = sidecar.process.log();
        assert!(log.contains(message), "{message}: {log}");
    }
}
