//! Reads the parameters from a URL's query. The first of a name wins, and unknown ones are ignored.

use std::borrow::Cow;

use super::Params;
use crate::api::accept::Include;
use crate::api::go;
use crate::api::status::Status;

impl Params {
    /// The parameters of a list or a watch.
    pub fn from_query(query: &str) -> Result<Self, Status> {
        let query = Query::parse(query);
        let watch = query.switch("watch").unwrap_or(false);
        if !watch {
            query.check_timeout()?;
        }
        Ok(Self {
            watch,
            resource_version: query.text("resourceVersion"),
            resource_version_match: query.text("resourceVersionMatch"),
            timeout_seconds: query.number("timeoutSeconds")?,
            limit: query.number("limit")?.unwrap_or(0),
            continue_token: query.text("continue"),
            label_selector: query.text("labelSelector"),
            field_selector: query.text("fieldSelector"),
            shard_selector: query.text("shardSelector"),
            allow_watch_bookmarks: query.switch("allowWatchBookmarks").unwrap_or(false),
            send_initial_events: query.switch("sendInitialEvents"),
            pretty: query.pretty(),
        })
    }

    /// The parameters of a get, which overlooks those of a list even when they are malformed.
    pub fn for_get(query: &str) -> Result<Self, Status> {
        let query = Query::parse(query);
        query.check_timeout()?;
        if query.switch("export") == Some(true) {
            let message = "the export parameter, deprecated since v1.14, is no longer supported";
            return Err(Status::bad_request(message));
        }
        let resource_version = query.text("resourceVersion");
        Ok(Self {
            resource_version,
            pretty: query.pretty(),
            ..Self::default()
        })
    }

    /// The `includeObject` parameter, which only a Table heeds.
    pub fn include_in(query: &str) -> Result<Include, Status> {
        match Query::parse(query)
            .first("includeObject")
            .unwrap_or_default()
        {
            "" | "Metadata" => Ok(Include::Metadata),
            "Object" => Ok(Include::Object),
            "None" => Ok(Include::None),
            other => Err(Status::bad_request(format!(
                "Unable to convert to Table as requested: includeObject: Invalid value: {}: must be 'Metadata', 'Object', 'None', or empty",
                go::quote(other)
            ))),
        }
    }

    /// The `watch` parameter alone, which counts even if the rest of the query is malformed.
    pub fn watch_in(query: &str) -> bool {
        Query::parse(query).switch("watch").unwrap_or(false)
    }

    /// The `pretty` parameter alone, for the reply to a query that was refused.
    pub fn pretty_in(query: &str) -> Option<bool> {
        Query::parse(query).pretty()
    }
}

struct Query<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Query<'a> {
    /// Go drops a pair that holds a semicolon or a broken escape.
    fn parse(query: &'a str) -> Self {
        let is_escape =
            |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        let pairs = query
            .split('&')
            .filter(|pair| !pair.contains(';') && pair.split('%').skip(1).all(is_escape));
        Self(
            pairs
                .flat_map(|pair| form_urlencoded::parse(pair.as_bytes()))
                .collect(),
        )
    }

    fn first(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| &**value)
    }

    fn text(&self, name: &str) -> String {
        self.first(name).unwrap_or_default().to_owned()
    }

    fn number(&self, name: &str) -> Result<Option<i64>, Status> {
        self.first(name)
            .map(go::parse_int)
            .transpose()
            .map_err(Status::bad_request)
    }

    /// True for anything but `0` and `false`, even for `no`.
    fn switch(&self, name: &str) -> Option<bool> {
        self.first(name)
            .map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    /// Unlike the other switches, false for anything but a spelling of true.
    fn pretty(&self) -> Option<bool> {
        let value = self.first("pretty").filter(|value| !value.is_empty())?;
        Some(matches!(value, "1" | "t" | "T" | "true" | "True" | "TRUE"))
    }

    fn check_timeout(&self) -> Result<(), Status> {
        let timeout = self.first("timeout").filter(|value| !value.is_empty());
        timeout.map_or(Ok(()), go::check_duration).map_err(|fault| {
            Status::bad_request(format!(
                "invalid timeout specified in the request URL - {fault}"
            ))
        })
    }
}
