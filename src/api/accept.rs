//! Which encoding and which view a caller wants, from its `Accept` and `User-Agent` headers.

mod form;
#[cfg(test)]
mod tests;

pub use self::form::{Form, Format, Include, MetaVersion, View};
use super::status::{Details, Status};

const JSON: &str = "application/json";
const YAML: &str = "application/yaml";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const OFFERED: &str = "application/json, application/yaml, application/vnd.kubernetes.protobuf";
const STREAMS: &str =
    "application/json;stream=watch, application/vnd.kubernetes.protobuf;stream=watch";
/// Ordering clauses is quadratic, and no client sends this many.
const MOST_CLAUSES: usize = 64;

/// The media type of aggregated discovery.
pub const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const DROPPABLE: &str = "metadata.managedFields";

/// What a request does, which decides the views that it can have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Get,
    List,
    Watch,
}

/// The outcome of negotiation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Accepted {
    pub form: Form,
    /// The JSON is to be rewritten as YAML.
    pub yaml: bool,
}

impl Accepted {
    pub const JSON: Self = Self {
        form: Form::plain(Format::Json),
        yaml: false,
    };

    /// The `Content-Type` of a reply, or of a stream of watch events.
    pub fn content_type(self, watch: bool) -> &'static str {
        match (self.form.format, watch) {
            _ if self.yaml => YAML,
            (Format::Json, _) => JSON,
            (Format::Protobuf, false) => PROTOBUF,
            (Format::Protobuf, true) => "application/vnd.kubernetes.protobuf;stream=watch",
        }
    }
}

/// `built_in` says that the resource's objects have a protobuf form.
pub fn negotiate(accept: Option<&str>, built_in: bool, verb: Verb) -> Result<Accepted, Status> {
    let Some(accept) = accept.filter(|accept| !accept.is_empty()) else {
        return Ok(Accepted::JSON);
    };
    let clauses = ordered(accept);
    // Built-in resources sit behind a router with a cruder check, and a refusal, of its own.
    if built_in
        && !clauses
            .iter()
            .any(|c| matches!(c.range, "*/*" | JSON | YAML | PROTOBUF))
    {
        let offers = match verb {
            Verb::Get => OFFERED.to_owned(),
            _ => format!("{OFFERED}, {STREAMS}"),
        };
        let message = format!("406: Not Acceptable\n\nAvailable representations: {offers}");
        return Err(Status::not_acceptable(message).with(Details::default()));
    }
    let (clause, accepted) = clauses
        .iter()
        .find_map(|clause| Some((clause, clause.accepted(built_in)?)))
        .ok_or_else(|| refusal(OFFERED))?;
    let fault = match (verb, clause.kind) {
        (Verb::Watch, _) if accepted.yaml => return Err(refusal(STREAMS)),
        (Verb::List, Some(kind @ "PartialObjectMetadata")) => {
            format!("{kind}, but the requested object is a list")
        }
        (Verb::Get | Verb::Watch, Some(kind @ "PartialObjectMetadataList")) => {
            format!("{kind}, but the requested object is not a list")
        }
        _ => return Ok(accepted),
    };
    Err(Status::not_acceptable(format!("you requested {fault}")))
}

/// The encoding of an error. With `None`, kube-apiserver writes indented JSON.
pub fn negotiate_for_errors(accept: Option<&str>) -> Option<Accepted> {
    let Some(accept) = accept.filter(|accept| !accept.is_empty()) else {
        return Some(Accepted::JSON);
    };
    let clauses = ordered(accept);
    let mut plain = clauses.iter().filter(|clause| clause.kind.is_none());
    plain.find_map(|clause| clause.accepted(true))
}

/// Whether `/api` or `/apis` is wanted as an APIGroupDiscoveryList.
pub fn wants_aggregated(accept: Option<&str>) -> Result<bool, Status> {
    let clauses = ordered(accept.filter(|accept| !accept.is_empty()).unwrap_or(JSON));
    let choice =
        clauses
            .iter()
            .find_map(|clause| match (clause.kind, clause.group, clause.version) {
                (Some("APIGroupDiscoveryList"), Some("apidiscovery.k8s.io"), Some("v2"))
                    if clause.range == JSON =>
                {
                    Some(true)
                }
                (None, ..) => clause.accepted(true).map(|_| false),
                _ => None,
            });
    choice.ok_or_else(|| refusal(OFFERED))
}

fn refusal(offers: &str) -> Status {
    Status::not_acceptable(format!(
        "only the following media types are accepted: {offers}"
    ))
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

#[derive(Default)]
struct Clause<'a> {
    range: &'a str,
    quality: f32,
    /// What the objects are to be converted to.
    kind: Option<&'a str>,
    group: Option<&'a str>,
    version: Option<&'a str>,
    drops_managed_fields: bool,
    /// It asks for an unknown kind of stream, or version of the server.
    unusable: bool,
}

impl<'a> Clause<'a> {
    fn parse(text: &'a str) -> Self {
        let mut parts = text.split(';');
        let range = parts.next().unwrap_or_default().trim();
        let mut clause = Self {
            range,
            quality: 1.0,
            ..Self::default()
        };
        for part in parts {
            match part
                .split_once('=')
                .map(|(name, value)| (name.trim(), value.trim()))
            {
                Some(("q", quality)) => clause.quality = quality.parse().unwrap_or(0.0),
                Some(("stream", "" | "watch") | ("sv", "")) => {}
                Some(("stream" | "sv", _)) => clause.unusable = true,
                Some(("as", kind)) => clause.kind = Some(kind),
                Some(("g", group)) => clause.group = Some(group),
                Some(("v", version)) => clause.version = Some(version),
                // `+` joins targets, and one that the server does not know has no effect.
                Some(("drop", targets)) => {
                    clause.drops_managed_fields = targets.split('+').any(|t| t == DROPPABLE);
                }
                _ => {}
            }
        }
        clause
    }

    fn accepted(&self, built_in: bool) -> Option<Accepted> {
        let format = match self.range {
            _ if self.unusable => return None,
            JSON | YAML | "application/*" | "*/*" | "*" => Format::Json,
            PROTOBUF => Format::Protobuf,
            _ => return None,
        };
        let is_json = format == Format::Json;
        let meta = match (self.group, self.version) {
            (Some("meta.k8s.io"), Some("v1")) => Some(MetaVersion::V1),
            (Some("meta.k8s.io"), Some("v1beta1")) if is_json => Some(MetaVersion::V1Beta1),
            (None, None) => None,
            _ => return None,
        };
        let view = match (self.kind, meta) {
            (None, None) if built_in || is_json => View::Objects,
            (Some("Table"), Some(meta)) if is_json => View::Table(meta, Include::Metadata),
            (Some("PartialObjectMetadata" | "PartialObjectMetadataList"), Some(meta)) => {
                View::Metadata(meta)
            }
            _ => return None,
        };
        let form = Form {
            format,
            view,
            managed_fields: !self.drops_managed_fields,
        };
        Some(Accepted {
            form,
            yaml: self.range == YAML,
        })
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
