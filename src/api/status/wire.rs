//! A `Status` as kube-apiserver writes it. JSON leaves out what is empty; protobuf never does.

use prost::Message;
use serde::Serialize;

use super::Status;
use crate::api::go;

impl Status {
    /// Compact JSON, with no final newline.
    pub fn to_json(&self) -> Vec<u8> {
        #[derive(Serialize)]
        struct Typed {
            #[serde(flatten)]
            type_meta: TypeMeta,
            #[serde(flatten)]
            body: Body,
        }
        go::to_json(&Typed {
            type_meta: TypeMeta::status(),
            body: self.into(),
        })
        .into_bytes()
    }

    /// A whole protobuf body: the magic number, and the envelope with the message in it.
    pub fn to_protobuf(&self) -> Vec<u8> {
        let envelope = Envelope {
            type_meta: TypeMeta::status(),
            body: self.into(),
            ..Envelope::default()
        };
        [b"k8s\0", &envelope.encode_to_vec()[..]].concat()
    }
}

#[derive(Message)]
struct Envelope {
    #[prost(message, required, tag = 1)]
    type_meta: TypeMeta,
    #[prost(message, required, tag = 2)]
    body: Body,
    #[prost(string, required, tag = 3)]
    content_encoding: String,
    #[prost(string, required, tag = 4)]
    content_type: String,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct TypeMeta {
    #[prost(string, required, tag = 2)]
    kind: String,
    #[prost(string, required, tag = 1)]
    api_version: String,
}

#[derive(Message, Serialize)]
struct Body {
    #[prost(message, required, tag = 1)]
    metadata: ListMeta,
    #[prost(string, required, tag = 2)]
    status: String,
    #[prost(string, required, tag = 3)]
    message: String,
    #[prost(string, required, tag = 4)]
    reason: String,
    #[prost(message, optional, tag = 5)]
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Details>,
    #[prost(uint32, required, tag = 6)]
    code: u32,
}

#[derive(Message, Serialize)]
struct ListMeta {
    #[prost(string, required, tag = 1)]
    #[serde(skip)]
    self_link: String,
    #[prost(string, required, tag = 2)]
    #[serde(skip)]
    resource_version: String,
    #[prost(string, required, tag = 3)]
    #[serde(skip_serializing_if = "is_empty")]
    r#continue: String,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    #[prost(string, required, tag = 1)]
    #[serde(skip_serializing_if = "is_empty")]
    name: String,
    #[prost(string, required, tag = 2)]
    #[serde(skip_serializing_if = "is_empty")]
    group: String,
    #[prost(string, required, tag = 3)]
    #[serde(skip_serializing_if = "is_empty")]
    kind: String,
    #[prost(message, repeated, tag = 4)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    causes: Vec<Cause>,
    #[prost(uint32, required, tag = 5)]
    #[serde(skip_serializing_if = "is_empty")]
    retry_after_seconds: u32,
    #[prost(string, required, tag = 6)]
    #[serde(skip)]
    uid: String,
}

#[derive(Message, Serialize)]
struct Cause {
    #[prost(string, required, tag = 1)]
    reason: String,
    #[prost(string, required, tag = 2)]
    message: String,
    #[prost(string, required, tag = 3)]
    #[serde(skip_serializing_if = "is_empty")]
    field: String,
}

fn is_empty<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl TypeMeta {
    fn status() -> Self {
        Self {
            kind: "Status".to_owned(),
            api_version: "v1".to_owned(),
        }
    }
}

impl From<&Status> for Body {
    fn from(status: &Status) -> Self {
        let cause = |cause: &super::Cause| Cause {
            reason: cause.reason.to_owned(),
            message: cause.message.clone(),
            field: cause.field.to_owned(),
        };
        Self {
            metadata: ListMeta {
                r#continue: status.continue_token.clone().unwrap_or_default(),
                ..ListMeta::default()
            },
            status: "Failure".to_owned(),
            message: status.message.clone(),
            reason: status.reason.as_str().to_owned(),
            details: status.details.as_ref().map(|details| Details {
                name: details.name.clone(),
                group: details.group.clone(),
                kind: details.kind.clone(),
                causes: details.causes.iter().map(cause).collect(),
                retry_after_seconds: details.retry_after_seconds,
                uid: String::new(),
            }),
            code: status.code.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::builtin;

    fn json(status: &Status) -> String {
        String::from_utf8(status.to_json()).unwrap()
    }

    #[test]
    fn an_absent_object_is_named_with_its_plural() {
        assert_eq!(
            json(&Status::not_found(
                &builtin::named("apps/v1", "deployments"),
                "<x>"
            )),
            r#"{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Failure","message":"deployments.apps \"\u003cx\u003e\" not found","reason":"NotFound","details":{"name":"\u003cx\u003e","group":"apps","kind":"deployments"},"code":404}"#
        );
    }

    #[test]
    fn a_future_revision_has_its_cause_and_asks_for_a_retry() {
        let status = Status::too_large_revision(99999, 302);
        assert_eq!(status.retry_after(), Some(1));
        assert_eq!(
            json(&status),
            r#"{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Failure","message":"Timeout: Too large resource version: 99999, current: 302","reason":"Timeout","details":{"causes":[{"reason":"ResourceVersionTooLarge","message":"Too large resource version"}],"retryAfterSeconds":1},"code":504}"#
        );
    }

    #[test]
    fn empty_details_and_a_fresh_token_are_written() {
        assert_eq!(Status::unknown_path().retry_after(), None);
        assert!(json(&Status::unknown_path()).ends_with(r#""details":{},"code":404}"#));
        assert!(
            json(&Status::expired_token("t".into())).contains(r#""metadata":{"continue":"t"}"#)
        );
    }

    #[test]
    fn protobuf_keeps_its_empty_fields() {
        assert_eq!(
            Status::not_found(&builtin::named("v1", "pods"), "x").to_protobuf(),
            b"k8s\0\x0a\x0c\x0a\x02v1\x12\x06Status\x12\x43\x0a\x06\x0a\0\x12\0\x1a\0\
              \x12\x07Failure\x1a\x12pods \"x\" not found\x22\x08NotFound\
              \x2a\x0f\x0a\x01x\x12\0\x1a\x04pods\x28\0\x32\0\x30\x94\x03\x1a\0\x22\0"
        );
    }
}
