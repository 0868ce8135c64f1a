//! Tables, metadata, YAML and gzip: their cases, and what must be equal in each.

use std::io::Read;

use prost::encoding::decode_varint;
use serde_json::Value;

use super::case::{Case, get};
use super::cases::STREAM;
use super::changes::CONFIGMAPS;
use crate::states::{WRITABLE_AS_YAML, ageless};

pub const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";
const METADATA: &str = "application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io";
const BINARY_METADATA: &str =
    "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;v=v1;g=meta.k8s.io";
const BINARY_METADATA_LIST: &str =
    "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io";
const YAML: &str = "application/yaml";
const PODS: &str = "/api/v1/namespaces/shop/pods";
const WIDGETS: &str = "/apis/example.com/v1/widgets";
/// A list of more than 128 KiB.
const LARGE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles?pretty=true";

impl Case {
    pub fn table(self) -> Self {
        self.accept(TABLE).compared_as(tables)
    }

    fn yaml(self) -> Self {
        self.accept(YAML).compared_as(parsed_yaml)
    }

    fn gzip(self) -> Self {
        self.header("accept-encoding", "br, gzip")
    }
}

#[rustfmt::skip]
pub fn of_resource(list: &str, object: &str) -> [Case; 9] {
    [
        get!(200, "{list}").table(),
        get!(200, "{list}?labelSelector=no=match").table(),
        get!(200, "{object}?includeObject=Object").table(),
        get!(200, "{list}?{STREAM}").table().until_bookmark(),
        get!(200, "{list}").accept(METADATA_LIST),
        get!(200, "{list}").accept(BINARY_METADATA_LIST),
        get!(200, "{object}").accept(METADATA),
        get!(200, "{object}").accept(BINARY_METADATA),
        get!(200, "{list}?fieldSelector={WRITABLE_AS_YAML}").yaml(),
    ]
}

#[rustfmt::skip]
pub fn streams_of_metadata() -> [Case; 3] {
    [
        get!(200, "{PODS}?{STREAM}").accept(METADATA).until_bookmark(),
        get!(200, "{PODS}?{STREAM}").accept(BINARY_METADATA).until_bookmark(),
        get!(200, "{WIDGETS}?{STREAM}").accept(METADATA).until_bookmark(),
    ]
}

#[rustfmt::skip]
pub fn cases(past: i64) -> Vec<Case> {
    vec![
        get!(200, "{CONFIGMAPS}?watch=1&timeoutSeconds=3&resourceVersion={past}").table(),
        get!(200, "{CONFIGMAPS}?watch=1&timeoutSeconds=3&resourceVersion={past}").accept(METADATA),
        get!(200, "{PODS}?{STREAM}&includeObject=None").table().until_bookmark(),
        get!(200, "{PODS}?limit=1&includeObject=None").table(),
        get!(200, "{PODS}").accept("application/json;as=Table;v=v1beta1;g=meta.k8s.io").compared_as(tables),
        get!(200, "{PODS}?limit=1&pretty=true").accept(METADATA_LIST),
        get!(200, "{PODS}?labelSelector=no=match").accept(METADATA_LIST),
        get!(200, "{PODS}?labelSelector=no=match").accept(BINARY_METADATA_LIST),
        get!(200, "{PODS}?labelSelector=no=match").yaml(),
        get!(200, "{WIDGETS}?limit=1").yaml(),
        get!(200, "/api/v1/namespaces/shop/configmaps/awkward").accept(YAML).answers(r"\u007f"),
        get!(200, "{PODS}/web-1").yaml(),
        get!(404, "{PODS}/absent").yaml(),
        get!(404, "{PODS}/absent").accept(TABLE),
        get!(404, "{PODS}/absent").accept(BINARY_METADATA),
        get!(400, "{PODS}?includeObject=All").accept(TABLE),
        get!(406, "{PODS}?watch=1").yaml(),
        get!(406, "{PODS}").accept("application/vnd.kubernetes.protobuf;as=Table;v=v1;g=meta.k8s.io"),
        get!(406, "{PODS}").accept("application/json;as=Table;v=v2;g=meta.k8s.io"),
        // kube-apiserver's message goes on to name a Go type.
        get!(406, "{PODS}").accept(METADATA).answers("the requested object is a list"),
        get!(406, "{PODS}/web-1").accept(METADATA_LIST).answers("the requested object is not a list"),
        get!(200, "{LARGE}").gzip().compared_as(gunzipped),
        get!(200, "{PODS}").gzip(),
        get!(405, "{PODS}/absent").method("DELETE").answers("send this request to kube-apiserver"),
    ]
}

/// A Table, or a watch of them, without its help texts and its young ages.
pub fn tables(body: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    for document in serde_json::Deserializer::from_slice(body).into_iter::<Value>() {
        let mut document = document.ok()?;
        let table = if document["kind"] == "Table" {
            &mut document
        } else {
            &mut document["object"]
        };
        for column in table["columnDefinitions"]
            .as_array_mut()
            .into_iter()
            .flatten()
        {
            column["description"] = column["description"].is_string().into();
        }
        for row in table["rows"].as_array_mut().into_iter().flatten() {
            for cell in row["cells"].as_array_mut()? {
                if cell.as_str().is_some_and(|text| ageless(text) == "young") {
                    *cell = "young".into();
                }
            }
        }
        out.extend(document.to_string().bytes());
    }
    Some(out)
}

/// A protobuf body without its zeros. Go writes every zero that its own release knows of, while
/// watchcache passes on those that were stored; both decode to the same object.
pub fn decoded(body: &[u8]) -> Option<Vec<u8>> {
    without_zeros(body.strip_prefix(b"k8s\0")?)
}

/// `None` for what is not a message.
fn without_zeros(mut message: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    while !message.is_empty() {
        let tag = decode_varint(&mut message).ok()?;
        let value = decode_varint(&mut message).ok()?;
        let payload = match tag & 7 {
            0 if value == 0 => Vec::new(),
            0 => value.to_string().into(),
            2 => {
                let payload = message.split_off(..usize::try_from(value).ok()?)?;
                without_zeros(payload).unwrap_or_else(|| payload.to_vec())
            }
            _ => return None,
        };
        if !payload.is_empty() {
            out.extend([format!("{}(", tag >> 3).as_bytes(), &payload, b")"].concat());
        }
    }
    Some(out)
}

fn parsed_yaml(body: &[u8]) -> Option<Vec<u8>> {
    let value: Value = serde_saphyr::from_slice(body).ok()?;
    Some(value.to_string().into())
}

fn gunzipped(body: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(body)
        .read_to_end(&mut plain)
        .ok()?;
    Some(plain)
}
