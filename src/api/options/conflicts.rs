//! The combinations of list options that get 422, with a cause for each.

use super::{EXACT, NOT_OLDER_THAN, Params};
use crate::api::go;
use crate::api::status::{Cause, Status};

const MATCH: &str = "resourceVersionMatch";
const INITIAL_EVENTS: &str = "sendInitialEvents";
const WITH_TOKEN: &str = "resourceVersionMatch is forbidden when continue is provided";

pub fn in_list(params: &Params) -> Result<(), Status> {
    let given = &*params.resource_version_match;
    let matched = !given.is_empty();
    verdict([
        forbid(
            matched && params.resource_version.is_empty(),
            MATCH,
            "resourceVersionMatch is forbidden unless resourceVersion is provided",
        ),
        forbid(
            matched && !params.continue_token.is_empty(),
            MATCH,
            WITH_TOKEN,
        ),
        unsupported(given, &[EXACT, NOT_OLDER_THAN, ""]),
        forbid(
            given == EXACT && params.resource_version == "0",
            MATCH,
            r#"resourceVersionMatch "exact" is forbidden for resourceVersion "0""#,
        ),
        forbid(
            params.send_initial_events.is_some(),
            INITIAL_EVENTS,
            "sendInitialEvents is forbidden for list",
        ),
    ])
}

/// `implied`: the watch counts as having asked for initial events, and for the match that they need.
pub fn in_watch(params: &Params, implied: bool, watch_list: bool) -> Result<(), Status> {
    let given = if implied {
        NOT_OLDER_THAN
    } else {
        &*params.resource_version_match
    };
    let (matched, initial) = (
        !given.is_empty(),
        implied || params.send_initial_events.is_some(),
    );
    verdict([
        forbid(
            initial && given != NOT_OLDER_THAN,
            MATCH,
            "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan",
        ),
        forbid(
            initial && !watch_list,
            INITIAL_EVENTS,
            "sendInitialEvents is forbidden for watch unless the WatchList feature gate is enabled",
        ),
        forbid(
            matched && !initial,
            MATCH,
            "resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided",
        ),
        unsupported(given, &[NOT_OLDER_THAN]),
        forbid(
            matched && !params.continue_token.is_empty(),
            MATCH,
            WITH_TOKEN,
        ),
    ])
}

fn forbid(broken: bool, field: &'static str, rule: &str) -> Option<Cause> {
    broken.then(|| Cause {
        reason: "FieldValueForbidden",
        message: format!("Forbidden: {rule}"),
        field,
    })
}

fn unsupported(given: &str, supported: &[&str]) -> Option<Cause> {
    (!given.is_empty() && !supported.contains(&given)).then(|| {
        let supported: Vec<_> = supported.iter().map(|value| go::quote(value)).collect();
        let (given, supported) = (go::quote(given), supported.join(", "));
        let message = format!("Unsupported value: {given}: supported values: {supported}");
        Cause {
            reason: "FieldValueNotSupported",
            message,
            field: MATCH,
        }
    })
}

fn verdict(causes: impl IntoIterator<Item = Option<Cause>>) -> Result<(), Status> {
    let causes: Vec<_> = causes.into_iter().flatten().collect();
    if causes.is_empty() {
        Ok(())
    } else {
        Err(Status::invalid_options(causes))
    }
}
