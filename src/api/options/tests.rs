//! Each row of Kubernetes' tables of resourceVersion semantics, from a query to its meaning.

use proptest::prelude::*;

use super::*;
use crate::api::{builtin, seeded};

fn pods() -> &'static Resource {
    static PODS: std::sync::LazyLock<Resource> =
        std::sync::LazyLock::new(|| builtin::named("v1", "pods"));
    &PODS
}

/// `rv`, `match` and `initial` stand for the long names.
fn params(query: &str) -> Result<Params, Status> {
    let query = query
        .replace("rv=", "resourceVersion=")
        .replace("match=", "resourceVersionMatch=");
    Params::from_query(&query.replace("initial=", "sendInitialEvents="))
}

fn list(query: &str) -> Result<ListOptions, Status> {
    params(query)?.list(pods())
}

fn watch(query: &str, watch_list: bool) -> Result<WatchOptions, Status> {
    params(&format!("watch&allowWatchBookmarks&{query}"))?.watch(pods(), None, watch_list)
}

fn token(revision: Option<i64>) -> String {
    format!(
        "continue={}",
        Token {
            revision,
            start: "a\0".to_owned()
        }
        .encode()
    )
}

#[test]
fn a_list_is_judged_by_match_then_token_then_limit_then_revision() {
    for (query, at) in [
        ("", At::Latest),
        ("rv=&limit=5", At::Latest),
        ("rv=0&limit=5", At::Any),
        ("rv=0&match=NotOlderThan", At::Any),
        ("rv=7&rv=x", At::NotOlderThan(7)),
        ("rv=7&limit=-1", At::NotOlderThan(7)),
        ("rv=7&limit=5", At::Exact(7)),
        ("rv=7&limit=5&match=NotOlderThan", At::NotOlderThan(7)),
        ("rv=7&match=Exact", At::Exact(7)),
        ("rv=18446744073709551615", At::NotOlderThan(i64::MAX)),
        (&token(Some(7)), At::Exact(7)),
        (&format!("rv=0&{}", token(Some(7))), At::Exact(7)),
        (&token(None), At::Latest),
    ] {
        let options = list(query).unwrap();
        assert_eq!(options.at, at, "{query}");
        assert_eq!(
            options.cache_ignores_limit,
            query.contains("rv=0"),
            "{query}"
        );
        assert_eq!(
            options.limit,
            query.contains("limit=5").then_some(5),
            "{query}"
        );
        assert_eq!(
            options.start.as_deref(),
            query.contains("continue").then_some("a\0"),
            "{query}"
        );
    }
}

#[test]
fn a_watch_starts_where_its_parameters_say() {
    for (query, start, end_bookmark) in [
        ("", WatchStart::State(At::Latest), true),
        ("rv=0", WatchStart::State(At::Any), true),
        ("rv=7&continue=x&timeout=x", WatchStart::After(7), false),
        (
            "match=NotOlderThan&initial=true",
            WatchStart::State(At::Latest),
            true,
        ),
        (
            "match=NotOlderThan&initial=true&rv=7",
            WatchStart::State(At::NotOlderThan(7)),
            true,
        ),
        ("match=NotOlderThan&initial=false", WatchStart::Now, false),
        (
            "match=NotOlderThan&initial=0&rv=0",
            WatchStart::AnyNow,
            false,
        ),
        (
            "match=NotOlderThan&initial=FALSE&rv=7",
            WatchStart::After(7),
            false,
        ),
    ] {
        let options = watch(query, true).unwrap();
        assert_eq!(
            (options.start, options.end_bookmark),
            (start, end_bookmark),
            "{query}"
        );
        assert_eq!(
            options.streaming_list,
            query.contains("initial=true"),
            "{query}"
        );
    }
}

#[test]
fn without_the_gate_there_is_no_streaming_list_and_no_end_bookmark() {
    let plain = watch("", false).unwrap();
    assert_eq!(
        (plain.start, plain.end_bookmark),
        (WatchStart::State(At::Latest), false)
    );
    assert_eq!(
        watch("match=NotOlderThan&initial=true", false)
            .unwrap_err()
            .message,
        "ListOptions.meta.k8s.io \"\" is invalid: sendInitialEvents: Forbidden: sendInitialEvents \
         is forbidden for watch unless the WatchList feature gate is enabled"
    );
}

#[test]
fn a_legacy_watch_selects_the_name_in_its_path() {
    let legacy = |query| params(query).unwrap().watch(pods(), Some("a,b"), true);
    let options = legacy("allowWatchBookmarks=1").unwrap();
    assert_eq!(
        options.selection.fields.required("metadata.name"),
        Some("a,b")
    );
    assert!(!options.end_bookmark && legacy("watch&allowWatchBookmarks").unwrap().end_bookmark);
    assert_eq!(
        legacy("fieldSelector=metadata.name=c").unwrap_err().code,
        400
    );
    assert_eq!(
        legacy("match=NotOlderThan&initial=true").unwrap_err().code,
        422
    );
}

#[test]
fn malformed_options_get_400_and_conflicting_ones_422() {
    let late = format!("rv=7&{}", token(Some(7)));
    for query in [
        "limit=",
        "timeoutSeconds=x",
        "timeout=5",
        "rv=-1",
        "rv=%2B1",
        "continue=x",
        &late,
    ] {
        assert_eq!(list(query).unwrap_err().code, 400, "{query}");
    }
    for query in [
        "match=Exact",
        "match=Exact&rv=0",
        "match=x&rv=1",
        "initial=false",
    ] {
        assert_eq!(list(query).unwrap_err().code, 422, "{query}");
    }
    for query in [
        "initial=true",
        "match=NotOlderThan",
        "match=Exact&initial=1&rv=1",
        "continue=x",
    ] {
        assert_eq!(watch(query, true).unwrap_err().code, 422, "{query}");
    }
    assert_eq!(list("match=x&labelSelector=-").unwrap_err().code, 400);
    assert_eq!(list("match=x&fieldSelector=z=1").unwrap_err().code, 422);
}

#[test]
fn a_get_overlooks_the_options_of_a_list() {
    let params = Params::for_get("limit=x&watch=1&resourceVersion=7&pretty=True").unwrap();
    assert_eq!(
        (params.get(), params.watch, params.pretty),
        (Ok(At::NotOlderThan(7)), false, Some(true))
    );
}

#[test]
fn a_pair_that_go_cannot_read_is_dropped() {
    assert_eq!(
        params("limit=1;a&limit=%z&limit=%32&labelSelector=a+b")
            .unwrap()
            .limit,
        2
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_query_is_refused_or_has_a_positive_revision(
        query in "((rv|match|initial|limit|continue|timeout)=(|0|00|7|-1|Exact|NotOlderThan|%|%ff|é|1.s)&){0,4}"
    ) {
        let revisions = [
            list(&query).map(|options| WatchStart::State(options.at)),
            watch(&query, true).map(|options| options.start),
        ];
        for outcome in revisions {
            match outcome {
                Ok(WatchStart::After(n) | WatchStart::State(At::Exact(n) | At::NotOlderThan(n))) => prop_assert!(n > 0),
                Ok(_) => {}
                Err(status) => prop_assert!([400, 422].contains(&status.code)),
            }
        }
    }
}
