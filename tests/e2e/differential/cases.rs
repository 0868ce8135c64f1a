//! The requests, one a line, each with the code that it must get. Unless a case says otherwise,
//! its whole answer must be kube-apiserver's, both from the mirror and by way of etcd.
//!
//! `past` and `now` are the revisions before and after the [`changes`](super::changes). A watch
//! starts its query with `watch`, and needs a timeout or a bookmark to end at.

mod selectors;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::case::{Case, get};
use super::changes::{CONFIGMAPS, PODS, WIDGETS};
use super::world::COMPACTED;

pub const NOT_OLDER: &str = "resourceVersionMatch=NotOlderThan";
pub const STREAM: &str =
    "watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
const EXACT: &str = "resourceVersionMatch=Exact";
const WATCH: &str = "watch=1&timeoutSeconds=3";
const FUTURE: i64 = 1_000_000;
const ALL: &str = "/api/v1/configmaps";
const SHOP: &str = "/api/v1/namespaces/shop";
const CUSTOM: &str = "/apis/example.com/v1";

/// The slow ones come first, so that they wait while the others run.
pub fn all(past: i64, now: i64) -> Vec<Case> {
    let topics = [
        differences(),
        watches(past, now),
        revisions(past),
        tokens(past),
    ];
    topics
        .into_iter()
        .chain([selectors::all(), paths(), encodings()])
        .flatten()
        .collect()
}

fn encoded(json: &str) -> String {
    format!("continue={}", BASE64_URL_SAFE_NO_PAD.encode(json))
}

fn token(revision: i64, start: &str) -> String {
    encoded(&format!(
        r#"{{"v":"meta.k8s.io/v1","rv":{revision},"start":"{start}"}}"#
    ))
}

/// Where watchcache is meant to differ, and where kube-apiserver has no one answer.
#[rustfmt::skip]
fn differences() -> Vec<Case> {
    vec![
        get!(400, "{CONFIGMAPS}/a?resourceVersion=abc").answers("invalid resource version"),
        get!(400, "{ALL}?{WATCH}&resourceVersion=-1").answers("invalid resource version"),
        get!(200, "{ALL}?watch=1&timeoutSeconds=6&resourceVersion={FUTURE}").answers("ResourceVersionTooLarge"),
        get!(200, "{SHOP}/events?resourceVersion=0&limit=1").cached().answers("web-1.new"),
        get!(504, "{SHOP}/events?resourceVersion={FUTURE}").answers(r#""retryAfterSeconds":1"#),
        // The message names the start of the server's own history.
        get!(200, "{ALL}?{WATCH}&resourceVersion={COMPACTED}").answers(r#""reason":"Expired","code":410}}"#),
        // In kube-apiserver this error races with the end of the stream.
        get!(200, "{PODS}?watch=1&timeoutSeconds=-1").answers(r#""code":500}}"#),
    ]
}

#[rustfmt::skip]
fn revisions(past: i64) -> Vec<Case> {
    vec![
        get!(504, "{ALL}?resourceVersion={FUTURE}"),
        get!(504, "{ALL}?resourceVersion={FUTURE}").protobuf(),
        get!(504, "{ALL}?resourceVersion={FUTURE}&{EXACT}").mirror_only(),
        get!(504, "{CONFIGMAPS}/a?resourceVersion={FUTURE}"),
        get!(200, "{ALL}?resourceVersion="),
        get!(200, "{ALL}?resourceVersion=0").cached(),
        get!(200, "{ALL}?resourceVersion=0&limit=2").cached(),
        get!(200, "{ALL}?resourceVersion=0&limit=2&{NOT_OLDER}").cached(),
        get!(200, "{ALL}?resourceVersion={past}").cached(),
        get!(200, "{ALL}?resourceVersion={past}&limit=2&{NOT_OLDER}").cached(),
        get!(200, "{ALL}?resourceVersion={COMPACTED}").cached(),
        get!(200, "{ALL}?resourceVersion={past}&{EXACT}"),
        get!(200, "{ALL}?resourceVersion={past}&{EXACT}&labelSelector=len=3").protobuf(),
        get!(200, "{CONFIGMAPS}?resourceVersion={past}&limit=2"),
        get!(410, "{ALL}?resourceVersion={COMPACTED}&{EXACT}"),
        get!(410, "{ALL}?resourceVersion={COMPACTED}&limit=2"),
        get!(400, "{ALL}?resourceVersion=abc"),
        get!(400, "{ALL}?resourceVersion=-1"),
        get!(400, "{ALL}?resourceVersion=99999999999999999999"),
        get!(200, "{CONFIGMAPS}/a?resourceVersion=0").cached(),
        get!(200, "{CONFIGMAPS}/a?resourceVersion={past}&{EXACT}").cached(),
        get!(404, "{CONFIGMAPS}/a-b?resourceVersion={past}"),
        get!(200, "{CONFIGMAPS}/a?labelSelector=-&limit=x&watch=1"),
        get!(400, "{CONFIGMAPS}/a?export=true"),
        get!(422, "{ALL}?{NOT_OLDER}"),
        get!(422, "{ALL}?{EXACT}&resourceVersion=0"),
        get!(422, "{ALL}?{EXACT}&resourceVersion={past}&continue=x"),
        get!(422, "{ALL}?sendInitialEvents=false"),
        get!(422, "{ALL}?resourceVersionMatch=Soon&sendInitialEvents=true&continue=x"),
        get!(422, "{ALL}?resourceVersionMatch=Soon&resourceVersion=1").protobuf(),
        get!(200, "{ALL}?limit=0"),
        get!(200, "{ALL}?limit=-1&timeoutSeconds=60&timeout=1m"),
        get!(200, "{ALL}?limit=1&limit=x&unknown=1"),
        get!(200, "{ALL}?limit=1;2&limit=%zz&limit=2"),
        get!(400, "{ALL}?limit="),
        get!(400, "{ALL}?limit=x&labelSelector=-"),
        get!(400, "{ALL}?timeoutSeconds=1s"),
        get!(400, "{ALL}?timeout=5"),
        get!(400, "{CONFIGMAPS}/a?timeout=5d"),
    ]
}

#[rustfmt::skip]
fn tokens(past: i64) -> Vec<Case> {
    let after = r"/a0/a\u0000";
    vec![
        get!(504, "{ALL}?{}", token(FUTURE, after)).mirror_only(),
        get!(200, "{ALL}?limit=4"),
        get!(200, "{ALL}?limit=4").protobuf(),
        get!(200, "/api/v1/namespaces/a/configmaps?limit=2"),
        get!(200, "/api/v1/namespaces/a/configmaps?limit=3"),
        get!(200, "/api/v1/namespaces/a/configmaps?limit=1&labelSelector=len=1"),
        get!(200, "/api/v1/namespaces/a/configmaps?limit=1&fieldSelector=metadata.name=a"),
        get!(200, "{ALL}?limit=1&fieldSelector=metadata.name=a"),
        get!(200, "{ALL}?limit=1&fieldSelector=metadata.namespace=ab"),
        get!(200, "/api/v1/namespaces?limit=1"),
        get!(200, "{CUSTOM}/widgets?limit=1"),
        get!(200, "{ALL}?limit=2&{}", token(past, after)),
        get!(200, "{ALL}?limit=2&{}", token(past, &after[1..])),
        get!(200, "{ALL}?limit=2&{}", token(-1, after)),
        get!(200, "{ALL}?{}", token(past, "/zzz")),
        get!(200, "{ALL}?limit=2&resourceVersion=0&{}", token(past, after)).mirror_only(),
        get!(410, "{ALL}?limit=2&{}", token(COMPACTED, after)),
        get!(410, "{ALL}?limit=2&{}", token(COMPACTED, after)).protobuf(),
        get!(400, "{ALL}?resourceVersion={past}&{}", token(past, after)),
        get!(400, "{ALL}?{}", token(0, after)),
        get!(400, "{ALL}?{}", token(past, "")),
        get!(400, "{ALL}?{}", token(past, "../secrets")),
        get!(400, "{ALL}?{}", encoded(r#"{"v":"v2"}"#)),
        get!(400, "{ALL}?{}", encoded(r#"{"rv":"1"}"#)),
        get!(400, "{ALL}?{}", encoded(r#"{"v""#)),
        get!(400, "{ALL}?{}", encoded("page 2")),
        get!(400, "{ALL}?continue=e30="),
    ]
}

#[rustfmt::skip]
fn watches(past: i64, now: i64) -> Vec<Case> {
    vec![
        get!(200, "{CONFIGMAPS}?watch=1&timeoutSeconds=5&allowWatchBookmarks=1&resourceVersion={past}").until_bookmark(),
        get!(200, "{ALL}?{STREAM}&resourceVersion={FUTURE}"),
        get!(200, "{ALL}?{WATCH}"),
        get!(200, "{ALL}?{WATCH}&resourceVersion=0&limit=1&pretty=true&timeout=x"),
        get!(200, "{CONFIGMAPS}?watch&timeoutSeconds=3").header("user-agent", "curl/8.5.0"),
        get!(200, "{CONFIGMAPS}?watch=no&timeoutSeconds=3").protobuf(),
        get!(200, "{CONFIGMAPS}?watch=FALSE"),
        get!(200, "{CONFIGMAPS}?watch=0"),
        get!(200, "{ALL}?{WATCH}&resourceVersion={past}"),
        get!(200, "{ALL}?{WATCH}&resourceVersion={past}").protobuf(),
        get!(200, "{ALL}?{WATCH}&resourceVersion={}&continue=x", past + 1),
        get!(200, "{ALL}?{WATCH}&resourceVersion={now}"),
        get!(200, "{ALL}?{WATCH}&resourceVersion={past}&labelSelector=app=web"),
        get!(200, "{ALL}?{WATCH}&resourceVersion={past}&labelSelector=app!=web"),
        get!(200, "{CONFIGMAPS}?{WATCH}&resourceVersion={past}&fieldSelector=metadata.name=y"),
        get!(200, "/api/v1/pods?{WATCH}&resourceVersion={past}&fieldSelector=spec.nodeName=n2"),
        get!(200, "/api/v1/pods?{WATCH}&resourceVersion={past}&fieldSelector=spec.nodeName="),
        get!(200, "/api/v1/pods?{WATCH}&resourceVersion={past}&fieldSelector=status.phase=Pending"),
        get!(200, "{WIDGETS}?{WATCH}&resourceVersion={past}"),
        get!(200, "/apis/example.com/v1beta1/widgets?{WATCH}&resourceVersion={past}"),
        get!(200, "{ALL}?watch=1&allowWatchBookmarks=true").until_bookmark(),
        get!(200, "{ALL}?watch=1&allowWatchBookmarks=true&resourceVersion=0").until_bookmark(),
        get!(200, "{ALL}?{STREAM}&resourceVersion={past}").until_bookmark(),
        get!(200, "{ALL}?{STREAM}&labelSelector=no=match").until_bookmark(),
        get!(200, "{ALL}?{WATCH}&sendInitialEvents=true&{NOT_OLDER}"),
        get!(200, "{ALL}?{WATCH}&sendInitialEvents=false&{NOT_OLDER}"),
        get!(200, "{ALL}?{WATCH}&sendInitialEvents=false&{NOT_OLDER}&resourceVersion=0"),
        get!(200, "{ALL}?{WATCH}&sendInitialEvents=false&{NOT_OLDER}&resourceVersion={past}"),
        get!(422, "{ALL}?{WATCH}&sendInitialEvents=true"),
        get!(422, "{ALL}?{WATCH}&{NOT_OLDER}"),
        get!(422, "{ALL}?{WATCH}&sendInitialEvents=true&{EXACT}&resourceVersion={past}"),
        get!(422, "{ALL}?{WATCH}&continue=x"),
        get!(422, "{ALL}?{STREAM}&continue=x"),
        get!(400, "{ALL}?{WATCH}&labelSelector=a b"),
        get!(400, "{ALL}?{WATCH}&fieldSelector=a=b"),
        get!(200, "/api/v1/watch/configmaps?timeoutSeconds=3&resourceVersion={past}"),
        get!(200, "/api/v1/watch/namespaces/a0/configmaps/a?timeoutSeconds=3"),
        get!(200, "/api/v1/watch/namespaces/a0/configmaps/absent?timeoutSeconds=3"),
        get!(200, "/api/v1/watch/namespaces/a?timeoutSeconds=3"),
        get!(200, "{CUSTOM}/watch/namespaces/shop/widgets/red?timeoutSeconds=3"),
        get!(400, "/api/v1/watch/nodes/n1?fieldSelector=metadata.name=n2"),
        get!(422, "/api/v1/watch/nodes?sendInitialEvents=true&{NOT_OLDER}"),
    ]
}

#[rustfmt::skip]
fn paths() -> Vec<Case> {
    vec![
        get!(200, "/api/v1/namespaces/absent/pods"),
        get!(200, "/api/v1/namespaces/absent/pods").protobuf(),
        get!(200, "{CUSTOM}/namespaces/absent/widgets"),
        get!(200, "/api/v1/namespaces/a/configmaps/"),
        get!(200, "/api/v1/namespaces/a/configmaps/%61/"),
        get!(404, "{SHOP}/pods/<absent>").protobuf(),
        get!(404, "/api/v1/unknown"),
        get!(404, "/api/v2/pods"),
        get!(404, "/apis/apps/v9/deployments"),
        get!(404, "/api/v1/pods/web-1"),
        get!(404, "{SHOP}/nodes"),
        get!(404, "{SHOP}/pods/web-1/unknown"),
        get!(404, "{SHOP}/pods/web-1/status/more"),
        get!(404, "/apis/unknown.example.com/v1/things"),
        get!(404, "{CUSTOM}/unknown"),
        get!(404, "/apis/example.com/v9/widgets"),
        get!(404, "{CUSTOM}/widgets/red"),
        get!(404, "{CUSTOM}/namespaces/shop/gadgets"),
        get!(400, "{SHOP}/pods/a%25b"),
        get!(400, "/api/v1/namespaces//pods/web-1"),
        get!(405, "{SHOP}/pods").method("HEAD"),
        get!(200, "{CUSTOM}/gadgets").method("HEAD"),
        get!(405, "{SHOP}/pods").method("OPTIONS"),
        get!(405, "{SHOP}/bindings"),
    ]
}

#[rustfmt::skip]
fn encodings() -> Vec<Case> {
    vec![
        get!(200, "{SHOP}/pods").accept(""),
        get!(200, "{SHOP}/pods").accept("text/html, */*;q=0.8"),
        get!(200, "{SHOP}/pods").accept("application/json;q=0.5, application/vnd.kubernetes.protobuf"),
        get!(200, "{SHOP}/pods").accept("application/vnd.kubernetes.protobuf;q=0.5, application/json"),
        get!(200, "{SHOP}/pods").accept("application/json;as=Unknown;g=example.com;v=v1, application/json"),
        get!(200, "{CUSTOM}/widgets").accept("application/vnd.kubernetes.protobuf, application/json"),
        get!(406, "{SHOP}/pods").accept("text/html"),
        get!(406, "{SHOP}/pods/web-1").accept("text/html"),
        get!(406, "{SHOP}/pods?{WATCH}").accept("application/cbor"),
        get!(406, "{SHOP}/pods").accept("application/*"),
        get!(406, "{CUSTOM}/widgets").accept("text/html"),
        get!(200, "{SHOP}/configmaps/awkward"),
        get!(200, "{SHOP}/configmaps?pretty=1&limit=1"),
        get!(200, "{SHOP}/configmaps?pretty=yes"),
        get!(200, "{SHOP}/configmaps?pretty=True").protobuf(),
        get!(200, "{PODS}?pretty=true"),
        get!(200, "{CUSTOM}/widgets?pretty=true"),
        get!(200, "{SHOP}/pods").header("user-agent", "curl/8.5.0"),
        get!(200, "{SHOP}/pods/web-1").header("user-agent", "Wget/1.21"),
        get!(200, "{SHOP}/pods?pretty=false").header("user-agent", "Mozilla/5.0 (X11)"),
        get!(404, "{SHOP}/pods/absent").header("user-agent", "Mozilla/5.0 (X11)"),
        get!(400, "{SHOP}/pods?limit=x&pretty=true"),
    ]
}
