//! Which encoding a caller wants, from its `Accept` and `User-Agent` headers.

use super::status::{Details, Status};

const JSON: &str = "application/json";
const YAML: &str = "application/yaml";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const OFFERED: &str = "application/json, application/yaml, application/vnd.kubernetes.protobuf";
const STREAMS: &str =
    "application/json;stream=watch, application/vnd.kubernetes.protobuf;stream=watch";
/// Ordering clauses is quadratic, and no client sends this many.
const MOST_CLAUSES: usize = 64;

/// An encoding of replies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Media {
    Json,
    Protobuf,
}

impl Media {
    /// The `Content-Type` of a reply, or of a stream of watch events.
    pub fn content_type(self, watch: bool) -> &'static str {
        match (self, watch) {
            (Self::Json, _) => JSON,
            (Self::Protobuf, false) => PROTOBUF,
            (Self::Protobuf, true) => "application/vnd.kubernetes.protobuf;stream=watch",
        }
    }
}

/// The encoding of a list or a watch. `protobuf` says that the resource has one: it is built in.
pub fn negotiate(accept: Option<&str>, protobuf: bool, watch: bool) -> Result<Media, Status> {
    choose(accept, protobuf, watch, &[OFFERED, STREAMS])
}

/// The encoding of a get, whose refusal offers no streams.
pub fn negotiate_get(accept: Option<&str>, protobuf: bool) -> Result<Media, Status> {
    choose(accept, protobuf, false, &[OFFERED])
}

/// The encoding of an error. With `None`, kube-apiserver writes indented JSON.
pub fn negotiate_for_errors(accept: Option<&str>) -> Option<Media> {
    let asked = |protobuf| choose(accept, protobuf, false, &[]).ok();
    asked(true).or_else(|| asked(false))
}

/// Whether to indent JSON: when asked to, or else for the programs that people read it with.
pub fn wants_pretty(pretty: Option<bool>, user_agent: Option<&str>) -> bool {
    let agent = user_agent.unwrap_or_default();
    pretty.unwrap_or_else(|| {
        ["curl", "Wget", "Mozilla/5.0"]
            .iter()
            .any(|a| agent.starts_with(a))
    })
}

fn choose(
    accept: Option<&str>,
    built_in: bool,
    watch: bool,
    offers: &[&str],
) -> Result<Media, Status> {
    let Some(accept) = accept.filter(|accept| !accept.is_empty()) else {
        return Ok(Media::Json);
    };
    let clauses = ordered(accept);
    // Built-in resources sit behind a router with a cruder check, and a refusal, of its own.
    if built_in
        && !clauses
            .iter()
            .any(|c| matches!(c.range, "*/*" | JSON | YAML | PROTOBUF))
    {
        let offers = offers.join(", ");
        let message = format!("406: Not Acceptable\n\nAvailable representations: {offers}");
        return Err(Status::not_acceptable(message).with(Details::default()));
    }
    let refusal = |offers| {
        Status::not_acceptable(format!(
            "only the following media types are accepted: {offers}"
        ))
    };
    let usable = clauses.iter().filter(|clause| clause.plain);
    let chosen = usable.clone().find_map(|clause| match clause.range {
        JSON | "application/*" | "*/*" | "*" => Some(Media::Json),
        PROTOBUF if built_in => Some(Media::Protobuf),
        _ => None,
    });
    chosen.ok_or_else(|| {
        let streams_yaml = watch && usable.clone().any(|clause| clause.range == YAML);
        refusal(if streams_yaml { STREAMS } else { OFFERED })
    })
}

struct Clause<'a> {
    range: &'a str,
    quality: f32,
    /// It asks for the objects themselves: not for a Table, say, or for an unknown kind of stream.
    plain: bool,
}

impl<'a> Clause<'a> {
    fn parse(text: &'a str) -> Self {
        let mut parts = text.split(';');
        let range = parts.next().unwrap_or_default().trim();
        let mut clause = Self {
            range,
            quality: 1.0,
            plain: true,
        };
        for (name, value) in parts.filter_map(|part| part.split_once('=')) {
            match (name.trim(), value.trim()) {
                ("q", quality) => clause.quality = quality.parse().unwrap_or(0.0),
                ("stream", "" | "watch") | ("sv", "") => {}
                ("as" | "g" | "v" | "stream" | "sv", _) => clause.plain = false,
                _ => {}
            }
        }
        clause
    }

    /// In kube-apiserver a narrower range overtakes a wildcard, whatever their qualities.
    fn overtakes(&self, other: &Self) -> bool {
        self.quality > other.quality
            || self.range.matches('*').count() < other.range.matches('*').count()
    }
}

/// `overtakes` is no total order, so the result depends on sorting by insertion, as Go does.
fn ordered(accept: &str) -> Vec<Clause<'_>> {
    let mut clauses: Vec<Clause> = Vec::new();
    for clause in accept.split(',').take(MOST_CLAUSES).map(Clause::parse) {
        let overtaken = clauses
            .iter()
            .rev()
            .take_while(|other| clause.overtakes(other))
            .count();
        clauses.insert(clauses.len() - overtaken, clause);
    }
    clauses
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::api::seeded;

    #[test]
    fn the_best_usable_clause_wins() {
        const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";
        let (json, protobuf) = (Some(Media::Json), Some(Media::Protobuf));
        for (accept, built_in, custom) in [
            ("", json, json),
            ("text/html, */*;q=0.8", json, json),
            (&format!("{TABLE},{JSON}"), json, json),
            (&format!("{PROTOBUF}, {JSON}"), protobuf, json),
            (&format!("{PROTOBUF};q=0.5, {JSON}"), json, json),
            (&format!("*/*, {PROTOBUF};q=0.5"), protobuf, json),
            (&format!("{PROTOBUF};stream=watch"), protobuf, None),
            ("application/*", None, json),
            ("application/json;stream=x", None, None),
            ("text/html", None, None),
            (TABLE, None, None),
        ] {
            assert_eq!(
                negotiate(Some(accept), true, false).ok(),
                built_in,
                "{accept}"
            );
            assert_eq!(
                negotiate(Some(accept), false, false).ok(),
                custom,
                "{accept}"
            );
        }
    }

    #[test]
    fn a_refusal_offers_what_the_verb_has() {
        assert!(
            negotiate(Some("text/html"), true, false)
                .unwrap_err()
                .message
                .ends_with(STREAMS)
        );
        assert!(
            negotiate_get(Some("text/html"), true)
                .unwrap_err()
                .message
                .ends_with(OFFERED)
        );
        assert!(
            negotiate(Some(YAML), true, true)
                .unwrap_err()
                .message
                .ends_with(STREAMS)
        );
    }

    #[test]
    fn the_parameter_outweighs_the_user_agent() {
        assert!(wants_pretty(None, Some("curl/8.5.0")) && wants_pretty(Some(true), None));
        assert!(
            !wants_pretty(Some(false), Some("curl/8.5.0")) && !wants_pretty(None, Some("kubectl"))
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_custom_resource_is_never_protobuf(
            accept in r"(application/json|application/vnd\.kubernetes\.protobuf|\*/\*|;q=(NaN|0\.5|)|[,;=é ]){0,8}"
        ) {
            prop_assert_ne!(negotiate(Some(&accept), false, true), Ok(Media::Protobuf));
        }
    }
}
