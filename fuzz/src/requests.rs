//! `PATH?QUERY`, then an Accept header on a second line. A path names one place in etcd, and reads
//! back from its parts; a query means the same however it is escaped.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::api::accept::{self, Verb};
use crate::api::options::{At, Params};
use crate::api::path::{self, ResourcePath};
use crate::api::status::Status;
use crate::{is_sound, pods};

pub fn holds(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (target, media) = text.split_once('\n').unwrap_or((&text, ""));
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let path = accepted(path::parse(path)).flatten();
    path.iter().for_each(names_one_place);
    if let Some(params) = accepted(Params::from_query(query)) {
        assert_eq!(Params::from_query(&query_of(&params)).as_ref(), Ok(&params));
        options(&params, path.and_then(|path| path.name).as_deref());
    }
    accepted(Params::for_get(query));
    for (protobuf, verb) in [(true, Verb::List), (false, Verb::Watch)] {
        if let Some(chosen) = accepted(accept::negotiate(Some(media), protobuf, verb)) {
            let objects = chosen.form.view == accept::View::Objects;
            assert!(protobuf || !objects || chosen.form.format == accept::Format::Json);
        }
    }
}

fn accepted<T>(outcome: Result<T, Status>) -> Option<T> {
    outcome.inspect_err(is_sound).ok()
}

fn names_one_place(path: &ResourcePath) {
    for part in path.namespace.iter().chain(&path.name) {
        assert!(
            !part.contains('/') && !matches!(&**part, "" | "." | ".."),
            "{path:?}"
        );
    }
    let mut parts = match &*path.group {
        "" => vec!["api", &path.version],
        group => vec!["apis", group, &path.version],
    };
    parts.extend(path.legacy_watch.then_some("watch"));
    match &path.namespace {
        Some(namespace) => parts.extend(["namespaces", namespace]),
        // Only after an empty namespace can these words be a plural.
        None if ["watch", "proxy"].contains(&&*path.plural) => parts.extend(["namespaces", ""]),
        None => {}
    }
    parts.push(&path.plural);
    parts.extend(path.name.as_deref());
    parts.extend(path.subresource.as_deref());
    let escaped = |part: &&str| format!("/{}", utf8_percent_encode(part, NON_ALPHANUMERIC));
    let text: String = parts.iter().map(escaped).collect();
    assert_eq!(path::parse(&text), Ok(Some(path.clone())), "{text}");
}

fn query_of(params: &Params) -> String {
    let shown = |value: Option<bool>| value.map(|value| value.to_string());
    let pairs = [
        ("watch", shown(Some(params.watch))),
        ("resourceVersion", Some(params.resource_version.clone())),
        (
            "resourceVersionMatch",
            Some(params.resource_version_match.clone()),
        ),
        ("limit", Some(params.limit.to_string())),
        ("continue", Some(params.continue_token.clone())),
        ("labelSelector", Some(params.label_selector.clone())),
        ("shardSelector", Some(params.shard_selector.clone())),
        ("fieldSelector", Some(params.field_selector.clone())),
        (
            "timeoutSeconds",
            params.timeout_seconds.map(|n| n.to_string()),
        ),
        (
            "allowWatchBookmarks",
            shown(Some(params.allow_watch_bookmarks)),
        ),
        ("sendInitialEvents", shown(params.send_initial_events)),
        ("pretty", shown(params.pretty)),
    ];
    let given = pairs
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)));
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(given)
        .finish()
}

fn options(params: &Params, name: Option<&str>) {
    if let Some(list) = accepted(params.list(pods())) {
        assert_ne!(list.limit, Some(0));
        assert!(!matches!(list.at, At::Exact(..=0) | At::NotOlderThan(..=0)));
        if params.resource_version.is_empty() && params.continue_token.is_empty() {
            assert_eq!(list.at, At::Latest);
        }
    }
    for watch_list in [false, true] {
        if let Some(watch) = accepted(params.watch(pods(), name, watch_list)) {
            assert!(watch_list || !watch.streaming_list);
            assert!(name.is_none() || watch.selection.fields.required("metadata.name") == name);
        }
    }
}
