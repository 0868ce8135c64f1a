//! A `Status` in kube-apiserver's JSON. The codec makes protobuf from that.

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
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TypeMeta {
    kind: String,
    api_version: String,
}

#[derive(Serialize)]
struct Body {
    metadata: ListMeta,
    status: String,
    message: String,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Details>,
    code: u32,
}

#[derive(Serialize)]
struct ListMeta {
    #[serde(skip_serializing_if = "is_empty")]
    r#continue: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    #[serde(skip_serializing_if = "is_empty")]
    name: String,
    #[serde(skip_serializing_if = "is_empty")]
    group: String,
    #[serde(skip_serializing_if = "is_empty")]
    kind: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    causes: Vec<Cause>,
    #[serde(skip_serializing_if = "is_empty")]
    retry_after_seconds: u32,
}

#[derive(Serialize)]
struct Cause {
    reason: String,
    message: String,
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
}
