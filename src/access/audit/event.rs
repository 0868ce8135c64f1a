//! An event as it is written, at the level Metadata, and what it takes from the head of a reply.

use std::collections::BTreeMap;
use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use http::Response;
use http::header::WARNING;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::arrival::Arrival;
use super::policy::Stage;
use crate::access::RequestInfo;
use crate::access::identity::UserInfo;
use crate::api::builtin;
use crate::api::status::Status;

pub type Annotations<'a> = BTreeMap<&'static str, &'a str>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event<'a> {
    kind: &'static str,
    api_version: &'static str,
    level: &'static str,
    #[serde(rename = "auditID")]
    audit_id: &'a str,
    stage: Stage,
    #[serde(rename = "requestURI")]
    request_uri: &'a str,
    verb: &'a str,
    user: User<'a>,
    #[serde(rename = "sourceIPs", skip_serializing_if = "<[_]>::is_empty")]
    source_ips: &'a [IpAddr],
    #[serde(skip_serializing_if = "str::is_empty")]
    user_agent: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    object_ref: Option<ObjectRef<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_status: Option<ResponseStatus<'a>>,
    request_received_timestamp: String,
    pub stage_timestamp: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: Annotations<'a>,
}

#[derive(Default, Serialize)]
struct User<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    username: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    uid: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    groups: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    extra: Option<&'a BTreeMap<String, Vec<String>>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ObjectRef<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    resource: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    api_group: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    api_version: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    subresource: &'a str,
}

#[derive(Serialize)]
pub struct ResponseStatus<'a> {
    metadata: Map<String, Value>,
    #[serde(flatten)]
    description: &'a Map<String, Value>,
    code: u16,
}

impl<'a> Event<'a> {
    /// With only what is known when the request arrives.
    pub fn new(
        stage: Stage,
        arrival: &'a Arrival,
        info: &'a RequestInfo,
        user: Option<&'a UserInfo>,
    ) -> Self {
        let received = time(arrival.received);
        Self {
            kind: "Event",
            api_version: super::policy::API_VERSION,
            level: "Metadata",
            audit_id: &arrival.id,
            stage,
            request_uri: &arrival.uri,
            verb: &info.verb,
            user: user.map_or_else(User::default, |user| User {
                username: &user.username,
                uid: &user.uid,
                groups: &user.groups,
                extra: Some(&user.extra).filter(|extra| !extra.is_empty()),
            }),
            source_ips: &arrival.sources,
            user_agent: &arrival.agent,
            object_ref: info.path.is_none().then_some(ObjectRef {
                resource: &info.resource,
                namespace: &info.namespace,
                name: &info.name,
                api_group: &info.group,
                api_version: &info.version,
                subresource: &info.subresource,
            }),
            response_status: None,
            request_received_timestamp: received.clone(),
            stage_timestamp: received,
            annotations: Annotations::new(),
        }
    }
}

pub fn time(time: Timestamp) -> String {
    format!("{time:.6}")
}

/// How a request was answered, in HTTP's terms on gRPC too.
#[derive(Clone)]
pub struct Outcome {
    pub(super) code: u16,
    /// The fields of its Status that are logged, beside the code.
    description: Map<String, Value>,
    /// The `Warning` header, which the sidecar sends only for a deprecated version.
    warning: Option<String>,
}

impl Outcome {
    /// `code` stands for the reply's own. An HTTP error has its [`Status`] in the extensions.
    pub fn of<B>(reply: &Response<B>, code: u16) -> Self {
        let of_grpc = || {
            let encoded = reply.headers().get("kubernetes-status-bin")?;
            BASE64_STANDARD_NO_PAD.decode(encoded).ok()
        };
        let status = reply.extensions().get().map(Status::to_json);
        let status = status.or_else(of_grpc);
        let status = status.and_then(|json| serde_json::from_slice::<Value>(&json).ok());
        let status = status.unwrap_or_default();
        let own = status["code"].as_u64().and_then(|own| own.try_into().ok());
        let warning = reply.headers().get(WARNING);
        Self {
            warning: warning.map(|text| String::from_utf8_lossy(text.as_bytes()).into_owned()),
            ..Self::described(own.unwrap_or(code), status)
        }
    }

    /// What kube-apiserver logs when a caller leaves before any reply.
    pub fn closed_early() -> Self {
        let status = json!({"status": "Success", "message": "Connection closed early"});
        Self::described(200, status)
    }

    pub(super) fn described(code: u16, mut status: Value) -> Self {
        let fields = ["status", "message", "reason", "details"].into_iter();
        let taken = |field: &str| Some((field.to_owned(), status.get_mut(field)?.take()));
        Self {
            code,
            description: fields.filter_map(taken).collect(),
            warning: None,
        }
    }

    pub(super) fn status(&self) -> ResponseStatus<'_> {
        ResponseStatus {
            metadata: Map::new(),
            description: &self.description,
            code: self.code,
        }
    }

    pub(super) fn is_deprecated(&self) -> bool {
        self.warning.is_some()
    }

    /// Such as `1.37`. A CRD's warning is free text, and names none.
    pub(super) fn removed_release(&self, group: &str) -> Option<&str> {
        let warning = self.warning.as_ref().filter(|_| builtin::is_group(group))?;
        Some(warning.split_once("unavailable in v")?.1.split_once('+')?.0)
    }
}
