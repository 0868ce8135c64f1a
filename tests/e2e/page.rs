//! The status page, and the list of paths at `/`.

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytesize::ByteSize;
use regex::Regex;
use support::{ADMIN, Etcd, Http, Port, Sidecar, eventually_some};

use crate::commands::on;
use crate::common::{CONFIGMAPS, config, relayed, store_all};

const PAGE: &str = "/watchcache/";

async fn page(http: &Http) -> String {
    http.get(PAGE).await.success().text().into_owned()
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let found = text
        .split_once(start)
        .and_then(|(_, it)| it.split_once(end));
    found.unwrap_or_else(|| panic!("no {start} in {text}")).0
}

/// The words of one section, without its markup.
fn section(page: &str, id: &str) -> String {
    let inside = between(page, &format!(r#"<section id="{id}""#), "</section>");
    let tags = Regex::new("(^|<)[^>]*>").unwrap();
    let text = tags.replace_all(inside, " ").replace("&#x2f;", "/");
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[track_caller]
fn assert_shows(page: &str, id: &str, expected: &str) {
    let text = section(page, id);
    assert!(text.contains(expected), "no {expected:?} in {text:?}");
}

#[tokio::test]
async fn the_page_tells_the_state_and_keeps_text_as_text() {
    let (etcd, relay, builder) = relayed().await;
    let old = etcd.store(&config("first").payload("value-1")).await;
    let revision = store_all(&etcd, (0..30).map(|n| config(n).size(2000))).await;
    relay.replace("value-1", "value-2");
    let builder = builder.flag("--max-mirror-size=64MiB");
    let sidecar = builder.flag("--max-staleness=3s").start().await;
    let http = sidecar.http();

    let markup = http.header("user-agent", "<script>alert(1)</script>");
    for _ in 0..2 {
        markup.get(CONFIGMAPS).await.success();
    }
    let exact = format!("{CONFIGMAPS}?resourceVersion={old}&resourceVersionMatch=Exact");
    http.get(&exact).await.success();
    let reply = http.get(PAGE).await.success();
    let first = reply.text();
    assert_shows(
        &first,
        "state",
        &format!("Ready The mirror holds 31 keys at revision {revision}."),
    );
    assert_shows(&first, "share", "66.6% 2 of 3");
    assert_shows(
        &first,
        "reads",
        "mirror consistent-read 2 etcd revision-not-held 1",
    );
    assert_shows(&first, "digest", "None yet");
    let bytes = sidecar
        .metric("watchcache_memory_bytes", &[("use", "mirror")])
        .await;
    assert_shows(
        &first,
        "memory",
        &format!("mirror {} 64.0 MiB", ByteSize(bytes as u64)),
    );
    let stats = http.get("/watchcache/stats").await.json();
    let bytes = ByteSize(stats["resources"][0]["bytes"].as_u64().unwrap());
    assert_shows(&first, "resources", &format!("configmaps 31 {bytes} 0"));
    assert_shows(
        &first,
        "clients",
        "&lt;script&gt;alert(1)&lt;/script&gt; list configmaps 2 0 0",
    );
    assert!(!first.contains("<script") && !first.contains("://"));

    assert_eq!(reply.header("content-type"), "text/html; charset=utf-8");
    let style = between(&first, "<style>", "</style>");
    let hash = BASE64_STANDARD.encode(digest(&SHA256, style.as_bytes()));
    let policy = format!("default-src 'none'; style-src 'sha256-{hash}';");
    assert!(reply.header("content-security-policy").starts_with(&policy));

    on(&sidecar, "check").await.failure();
    sidecar.ready().await;
    let differing = page(&http).await;
    assert!(differing.contains("found a difference"), "{differing}");
    on(&sidecar, "check").await.success();
    let repaired = page(&http).await;
    assert_shows(&repaired, "digest", "Matches 31 keys");
    assert_shows(&repaired, "earlier", &config("first").key());

    relay.refuse().await;
    let cut_off = eventually_some("the page says that it is not ready", async || {
        Some(page(&http).await).filter(|page| page.contains("Not ready"))
    });
    let cut_off = cut_off.await;
    assert_shows(&cut_off, "state", "(--max-staleness)");
    assert_shows(&cut_off, "clients", "list configmaps");
}

#[tokio::test]
async fn the_page_says_why_the_mirror_is_not_in_use() {
    let closed = Port::reserve();
    let starting = Sidecar::on(closed.url()).start_unready().await;
    let text = page(&starting.http()).await;
    assert_shows(
        &text,
        "state",
        "Not ready The first list from etcd has not finished",
    );
    assert_shows(&text, "resources", "Not available");

    let etcd = Etcd::start().await;
    store_all(&etcd, (0..30).map(|n| config(n).size(2000))).await;
    let full = Sidecar::on(etcd.url()).flag("--max-mirror-size=16KiB");
    let full = full.start().await;
    let text = page(&full.http()).await;
    assert_shows(&text, "state", "Ready, with warnings");
    assert_shows(&text, "state", "etcd holds more than --max-mirror-size");
}

#[tokio::test]
async fn the_root_lists_paths_that_are_served() {
    let etcd = Etcd::start().await;
    let sidecar = Sidecar::on(etcd.url()).start().await;
    let http = sidecar.http();
    let root = http.get("/").await.success().json();
    let paths = root["paths"].as_array().unwrap();
    assert!(paths.contains(&PAGE.into()), "{root}");
    for path in paths.iter().map(|path| path.as_str().unwrap()) {
        // History asks for an object's path.
        let expected = if path.contains("history") { 400 } else { 200 };
        assert_eq!(http.get(path).await.status, expected, "{path}");
    }
    let short = http.get("/watchcache").await;
    assert_eq!(
        (short.status, short.header("location")),
        (307, "watchcache/")
    );
    for path in ["/", PAGE] {
        assert_eq!(http.send("POST", path, None).await.status, 405);
        let rebound = http.header("host", "example.com");
        assert_eq!(rebound.get(path).await.status, 403);
    }
}

/// Under RBAC, where `operator` may get the page and the stats, and `reader` neither.
pub async fn obeys_rbac(sidecar: &Sidecar) {
    let http = sidecar.http();
    assert_eq!(http.get(PAGE).await.status, 401);
    assert_eq!(http.token("reader").get(PAGE).await.status, 403);

    let partial = page(&http.token("operator")).await;
    assert_shows(&partial, "memory", "mirror");
    assert_shows(
        &partial,
        "resources",
        "clusterroles.rbac.authorization.k8s.io",
    );
    assert_shows(
        &partial,
        "digest",
        "you need get on the URL /watchcache/consistency",
    );
    assert_shows(
        &partial,
        "clients",
        "you need get on the URL /watchcache/top",
    );
    assert!(!partial.contains("watchcache-tests"), "{partial}");

    let whole = page(&http.token(ADMIN)).await;
    assert_shows(&whole, "digest", "Matches");
    assert_shows(&whole, "clients", "operator");

    let root = http.token(ADMIN).get("/").await.success();
    assert!(
        root.header("cache-status")
            .ends_with("apiserver-non-resource")
    );
}
