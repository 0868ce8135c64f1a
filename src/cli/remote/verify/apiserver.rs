//! The user's kube-apiserver: its resources, and pages of their objects.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tonic::body::Body;

use super::compare::{Fault, PAGE};
use super::report::Left;
use crate::api::builtin;
use crate::apiserver::{self, ApiServer};
use crate::cli::remote::resolve::qualified;
use crate::codec;
use crate::inspect::resources::Names;

/// A little over kube-apiserver's own limit on a request.
const PATIENCE: Duration = Duration::from_secs(70);

/// Of an error that is not a Status.
const LONGEST_LINE: usize = 100;

pub struct Cluster(ApiServer);

pub struct Listable {
    pub group: String,
    pub version: String,
    pub plural: String,
}

#[derive(Deserialize)]
pub struct Page {
    pub metadata: PageMetadata,
    pub items: Option<Vec<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PageMetadata {
    pub resource_version: String,
    pub r#continue: String,
}

impl Listable {
    pub fn name(&self) -> String {
        qualified(&self.plural, &self.group)
    }

    pub fn is(&self, names: &Names) -> bool {
        (&self.group, &self.version, &self.plural) == (&names.group, &names.version, &names.plural)
    }
}

impl Cluster {
    pub async fn new(kubeconfig: &Path, context: Option<String>) -> anyhow::Result<Self> {
        let apiserver = ApiServer::for_user(kubeconfig, context)
            .map_err(|error| anyhow::anyhow!("cannot use --kubeconfig {error}"))?;
        apiserver.log_in().await?;
        Ok(Self(apiserver))
    }

    /// Each resource that can be listed, in its preferred version; and what cannot be.
    pub async fn discover(&self) -> anyhow::Result<(Vec<Listable>, Vec<Left>)> {
        let apis: Value = self
            .get("/apis")
            .await
            .context("cannot discover the resources")?;
        let mut versions = vec![(String::new(), "v1".to_owned())];
        for group in each(&apis["groups"]) {
            let of_group = |version| (text(&group["name"]), text(version));
            versions.extend(each(&group["versions"]).map(|v| of_group(&v["version"])));
        }
        let (mut listable, mut left) = (Vec::<Listable>::new(), Vec::new());
        for (group, version) in versions {
            let path = base(&group, &version);
            let page: Value = match self.get(&path).await {
                Ok(page) => page,
                // An aggregated API may well be down, or closed to this user, but no other may.
                Err(fault) if builtin::is_group(&group) && !matches!(fault, Fault::Refused(_)) => {
                    return Err(
                        anyhow::Error::from(fault).context(format!("cannot discover {path}"))
                    );
                }
                Err(fault) => {
                    let (resource, reason) = (path, fault.to_string());
                    left.push(Left { resource, reason });
                    continue;
                }
            };
            for entry in each(&page["resources"]) {
                let resource = Listable {
                    group: group.clone(),
                    version: version.clone(),
                    plural: text(&entry["name"]),
                };
                // What cannot be listed, such as a review or a subresource, has no objects.
                if each(&entry["verbs"]).any(|verb| verb == "list")
                    && !listable.iter().any(|known| known.name() == resource.name())
                {
                    listable.push(resource);
                }
            }
        }
        Ok((listable, left))
    }

    /// The page after `token`; or with an empty one the first page, at the latest revision.
    pub async fn page(&self, resource: &Listable, token: &str) -> Result<Page, Fault> {
        let token = String::from_iter(form_urlencoded::byte_serialize(token.as_bytes()));
        let base = base(&resource.group, &resource.version);
        self.get(&format!(
            "{base}/{}?limit={PAGE}&continue={token}",
            resource.plural
        ))
        .await
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Fault> {
        let said = |why: &dyn std::fmt::Display| format!("kube-apiserver: {why}");
        let failed = |why: &dyn std::fmt::Display| Fault::Failed(said(why));
        let request = http::Request::get(path)
            .body(Body::empty())
            .map_err(|e| failed(&e))?;
        let reply = tokio::time::timeout(PATIENCE, self.0.fetch(request, usize::MAX))
            .await
            .map_err(|_| failed(&"no answer"))?;
        let reply = reply.map_err(|error| match error {
            apiserver::Error::Unreachable(cause) => failed(&cause),
            other => Fault::Failed(other.to_string()),
        });
        let (head, body) = reply?.into_parts();
        let mut routes = head.headers.get_all("cache-status").into_iter();
        if routes.any(|route| route.as_bytes().starts_with(b"watchcache")) {
            let why = "--kubeconfig names a watchcache, which would agree with itself; name kube-apiserver";
            return Err(Fault::Failed(why.into()));
        }
        if head.status.is_success() {
            let tree = codec::parse(&body).ok();
            let read = tree.and_then(|tree| T::deserialize(tree).ok());
            return read.ok_or_else(|| failed(&"not the expected JSON"));
        }
        let status: Value = serde_json::from_slice(&body).unwrap_or_default();
        // Go answers plain HTTP on a TLS port with one line of text, which says so.
        let line = String::from_iter(
            String::from_utf8_lossy(&body)
                .trim()
                .chars()
                .take(LONGEST_LINE),
        );
        let message = match status["message"].as_str() {
            Some(message) => said(&message),
            None => said(&format_args!("{} {line:?}", head.status.as_str())),
        };
        Err(match head.status.as_u16() {
            403 | 404 => Fault::Refused(message),
            410 => Fault::Expired(message),
            _ => Fault::Failed(message),
        })
    }
}

fn base(group: &str, version: &str) -> String {
    match group {
        "" => format!("/api/{version}"),
        _ => format!("/apis/{group}/{version}"),
    }
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
