//! What a URL's path names. One parse decides both what is authorized and what is served, and it
//! splits the path as kube-apiserver does: after percent-decoding.

use percent_encoding::percent_decode_str;

use super::status::Status;
use super::{builtin, go};

/// `/apis/GROUP/VERSION/[watch/][namespaces/NAMESPACE/]PLURAL[/NAME[/SUBRESOURCE]]`.
///
/// No part holds a slash, and neither the namespace nor the name is empty, `.` or `..`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ResourcePath {
    pub group: String,
    pub version: String,
    pub plural: String,
    /// `None` for a Namespace object, although RBAC takes its name for its namespace too.
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub subresource: Option<String>,
    pub legacy_watch: bool,
}

/// Parses a path with no query. `None` if it is not below an API version.
pub fn parse(path: &str) -> Result<Option<ResourcePath>, Status> {
    let path = percent_decode_str(path).decode_utf8_lossy();
    let mut parts = Vec::with_capacity(10);
    parts.extend(path.trim_end_matches('/').split('/'));
    let (group, version, rest) = match parts[..] {
        ["", "api", version, ref rest @ ..] => ("", version, rest),
        ["", "apis", group, version, ref rest @ ..] if !group.is_empty() => (group, version, rest),
        _ => return Ok(None),
    };
    let (legacy_watch, rest) = match rest {
        [] => return Ok(None),
        ["watch", rest @ ..] => (true, rest),
        ["proxy", ..] => return Err(Status::unknown_path()),
        _ => (false, rest),
    };
    let (namespace, rest) = match rest {
        ["namespaces", _] | ["namespaces", _, "status" | "finalize", ..] => (None, rest),
        ["namespaces", namespace, rest @ ..] => (Some(*namespace), rest),
        _ => (None, rest),
    };
    let (plural, name, subresource) = match *rest {
        [plural] => (plural, None, None),
        [plural, name] => (plural, Some(name), None),
        [plural, name, subresource, ref more @ ..]
            if !legacy_watch
                && (more.is_empty() || subresource == "proxy" || !builtin::is_group(group)) =>
        {
            (plural, Some(name), Some(subresource))
        }
        _ => return Err(Status::unknown_path()),
    };
    if [Some(plural), name, subresource].contains(&Some("")) {
        return Err(Status::unknown_path());
    }
    match namespace {
        Some("") if name.is_some() => {
            return Err(Status::bad_request("Namespace parameter required."));
        }
        // With a `%` it merely names a namespace that cannot exist.
        Some(dots @ ("." | "..")) => validate_segment("Namespace", dots)?,
        _ => {}
    }
    name.map_or(Ok(()), |name| validate_segment("Name", name))?;
    Ok(Some(ResourcePath {
        group: group.to_owned(),
        version: version.to_owned(),
        plural: plural.to_owned(),
        namespace: namespace
            .filter(|namespace| !namespace.is_empty())
            .map(str::to_owned),
        name: name.map(str::to_owned),
        subresource: subresource.map(str::to_owned),
        legacy_watch,
    }))
}

/// Checks that `text` can be one segment of an etcd key. `what` is `Name` or `Namespace`.
pub fn validate_segment(what: &str, text: &str) -> Result<(), Status> {
    let faults: Vec<String> = match text {
        "" => return Err(Status::bad_request(format!("{what} parameter required."))),
        "." | ".." => vec![format!("may not be '{text}'")],
        _ => ['/', '%']
            .into_iter()
            .filter(|&c| text.contains(c))
            .map(|c| format!("may not contain '{c}'"))
            .collect(),
    };
    if faults.is_empty() {
        return Ok(());
    }
    let (text, faults) = (go::quote(text), faults.join(";"));
    Err(Status::bad_request(format!(
        "{what} parameter invalid: {text}: {faults}"
    )))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::api::seeded;

    fn summary(path: &str) -> String {
        match parse(path) {
            Ok(None) => "none".to_owned(),
            Err(status) => format!("{} {status}", status.code),
            Ok(Some(p)) => {
                let rest = [p.namespace, p.name, p.subresource].map(Option::unwrap_or_default);
                let watch = if p.legacy_watch { "watch " } else { "" };
                format!(
                    "{watch}{}|{}|{}|{}",
                    p.group,
                    p.version,
                    p.plural,
                    rest.join("|")
                )
            }
        }
    }

    #[test]
    fn paths_split_as_in_kube_apiserver() {
        const UNKNOWN: &str = "404 the server could not find the requested resource";
        for (path, expected) in [
            ("/api/v1/", "none"),
            ("/apis/apps/v1", "none"),
            ("/metrics", "none"),
            ("//api/v1/pods", "none"),
            ("/apis//v1/secrets", "none"),
            ("/api/v1/pods//", "|v1|pods|||"),
            ("/api/v1/namespaces", "|v1|namespaces|||"),
            ("/api/v1/namespaces/a", "|v1|namespaces||a|"),
            ("/api/v1/namespaces/a/status", "|v1|namespaces||a|status"),
            ("/api/v1/namespaces//pods", "|v1|pods|||"),
            ("/api/v1/namespaces/a/pods/x%2Flog", "|v1|pods|a|x|log"),
            (
                "/api/v1/nodes/n/proxy/metrics/cadvisor",
                "|v1|nodes||n|proxy",
            ),
            (
                "/apis/apps/v1/watch/namespaces/a/deployments/w%65b",
                "watch apps|v1|deployments|a|web|",
            ),
            ("/api/v1/watch", UNKNOWN),
            ("/api/v1/watch/nodes/n/status", UNKNOWN),
            ("/api/v1/nodes/n/status/more", UNKNOWN),
            ("/api/v1//nodes", UNKNOWN),
            (
                "/api/v1/namespaces//pods/x",
                "400 Namespace parameter required.",
            ),
            (
                "/api/v1/nodes/%2e.",
                r#"400 Name parameter invalid: "..": may not be '..'"#,
            ),
            (
                "/api/v1/nodes/a%25b",
                r#"400 Name parameter invalid: "a%b": may not contain '%'"#,
            ),
        ] {
            assert_eq!(summary(path), expected, "{path}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_path_leaves_its_folder(
            path in r"/(api/v1|apis/g/v1)(/(watch|namespaces|pods|status|\.|%2e|%2F|%25|%ff|é){0,2}){0,6}"
        ) {
            if let Ok(Some(parsed)) = parse(&path) {
                for part in [parsed.namespace, parsed.name].into_iter().flatten() {
                    prop_assert!(!part.contains('/') && !["", ".", ".."].contains(&&*part));
                }
            }
        }
    }
}
