//! `/version`, and the discovery documents under `/api` and `/apis`.

use http::header::{ACCEPT, CONTENT_TYPE, ETAG, HOST, IF_NONE_MATCH, VARY};
use http::{HeaderValue, Method, StatusCode};
use serde_json::Value;
use tonic::body::Body;
use xxhash_rust::xxh3::xxh3_128;

use super::reply::{Response, Style, header};
use super::{Api, Exchange, page_not_found};
use crate::api::accept::{self, Accepted};
use crate::api::discovery::Gap;
use crate::api::status::Status;
use crate::api::{builtin, discovery};
use crate::reads::ReadError;

/// A path of discovery. The core group's name is empty.
#[derive(Debug, Clone, Copy)]
pub(super) enum Page<'a> {
    Version,
    Core,
    Groups,
    Group(&'a str),
    Resources(&'a str, &'a str),
}

impl<'a> Page<'a> {
    pub fn parse(path: &'a str) -> Option<Self> {
        let parts: Vec<_> = path.trim_end_matches('/').split('/').collect();
        Some(match parts[..] {
            ["", "version"] => Self::Version,
            ["", "api"] => Self::Core,
            ["", "api", version] => Self::Resources("", version),
            ["", "apis"] => Self::Groups,
            ["", "apis", group] => Self::Group(group),
            ["", "apis", group, version] if !group.is_empty() => Self::Resources(group, version),
            _ => return None,
        })
    }
}

impl Api {
    pub(super) async fn discovery(
        &self,
        exchange: &Exchange,
        page: Page<'_>,
    ) -> Result<Response, ReadError> {
        let (request, catalog) = (&exchange.request, self.reads.catalog());
        if !matches!(request.method, Method::GET | Method::HEAD) {
            return Err(Status::unknown_method().into());
        }
        let offer = catalog.offer();
        let inventory = match page {
            Page::Version => {
                return Ok(exchange
                    .style
                    .document(&discovery::version(catalog.release().await?))?);
            }
            Page::Core | Page::Resources("", _) => catalog.builtin_inventory(offer).await?,
            _ => catalog.inventory_of(offer).await?,
        };
        let (foreign, unreadable) = (&inventory.foreign, inventory.unreadable.iter());
        let gaps = foreign
            .iter()
            .map(|(group, version)| Gap::Version(group, version));
        let mut groups = discovery::groups(
            offer,
            inventory.served.iter().map(|served| &*served.resource),
            gaps.chain(unreadable.map(|(group, _)| Gap::Group(group))),
        );
        let named = |name: &str| groups.iter().find(|group| group.name == name);
        let (name, document) = match page {
            Page::Group(name) => (name, named(name).map(discovery::Group::document)),
            Page::Resources(name, version) => {
                if let Some((_, error)) =
                    inventory.unreadable.iter().find(|(group, _)| group == name)
                {
                    return Err(error.clone().into());
                }
                if foreign.iter().any(|it| it.0 == name && it.1 == version) {
                    let why = "only kube-apiserver can list the resources of this version";
                    return Err(Status::unavailable(why).into());
                }
                (
                    name,
                    named(name).and_then(|group| group.resource_list(version)),
                )
            }
            _ => {
                let core = matches!(page, Page::Core);
                groups.retain(|group| group.name.is_empty() == core);
                if accept::wants_aggregated(header(&request.headers, ACCEPT))? {
                    return Ok(aggregated(exchange, &discovery::aggregated(&groups))?);
                }
                let host =
                    header(&request.headers, HOST).or(request.uri.authority().map(|a| a.as_str()));
                let document = match core {
                    true => discovery::core_versions(host.unwrap_or_default()),
                    false => discovery::group_list(&groups),
                };
                ("", Some(document))
            }
        };
        match document {
            Some(document) => Ok(exchange.style.document(&document)?),
            None if builtin::is_group(name) => Err(Status::unknown_path().into()),
            None => Ok(page_not_found()),
        }
    }
}

fn aggregated(exchange: &Exchange, document: &Value) -> Result<Response, Status> {
    let tag = format!("\"{:X}\"", xxh3_128(document.to_string().as_bytes()));
    let mut response = Response::new(Body::empty());
    if header(&exchange.request.headers, IF_NONE_MATCH) == Some(&tag) {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
    } else {
        let request = &exchange.request;
        response =
            Style::new(Accepted::JSON, &request.headers, request.uri.query()).document(document)?;
        let media = HeaderValue::from_static(accept::AGGREGATED);
        response.headers_mut().insert(CONTENT_TYPE, media);
    }
    let headers = response.headers_mut();
    headers.extend(HeaderValue::try_from(tag).map(|tag| (ETAG, tag)));
    headers.append(VARY, HeaderValue::from_static("Accept"));
    Ok(response)
}
