//! Kubernetes' resource paths: which verb a request is, and whether its path exists.

use http::header::{ACCEPT, UPGRADE};
use http::{HeaderMap, HeaderValue, Method};

use super::reply::{Response, Style, header};
use super::{Api, Exchange, body, gzip, page_not_found};
use crate::access::Attributes;
use crate::api::accept::{self, Format, Verb, View};
use crate::api::builtin::{self, Feature};
use crate::api::options::Params;
use crate::api::path::ResourcePath;
use crate::api::resource::Resource;
use crate::api::status::Status;
use crate::net;
use crate::reads::{ReadError, Room, Target};

/// Subresources that kube-apiserver computes, or passes on to a kubelet.
const COMPUTED: [&str; 13] = [
    "approval",
    "attach",
    "binding",
    "ephemeralcontainers",
    "eviction",
    "exec",
    "finalize",
    "log",
    "portforward",
    "proxy",
    "resize",
    "scale",
    "token",
];

impl Api {
    pub(super) async fn resource(
        &self,
        exchange: &mut Exchange,
        path: ResourcePath,
    ) -> Result<Response, ReadError> {
        let (verb, params) = self.authorize(exchange, &path).await?;
        if builtin::is_virtual(&path.group, &path.version, &path.plural) {
            // Of these, kube-apiserver itself lets only component statuses be read.
            if exchange.request.method == Method::GET && path.plural != "componentstatuses" {
                return Err(Status::unknown_method().into());
            }
            return Err(only_kube_apiserver(&format!("{} are not stored", path.plural)).into());
        }
        // To the catalog an empty version is the preferred one; in a path it is a mistake.
        let found = match path.version.is_empty() {
            true => None,
            false => {
                self.reads
                    .catalog()
                    .resolve(&path.group, &path.version, &path.plural)
                    .await?
            }
        };
        let Some(served) = found.filter(|served| exists(&served.resource, &path)) else {
            return if builtin::is_group(&path.group) {
                Err(Status::unknown_path().into())
            } else {
                Ok(page_not_found())
            };
        };
        let resource = served.resource.clone();
        check_method(&exchange.request.method, &resource)?;
        exchange.warning = resource.deprecation.as_deref().and_then(warning);

        let mut target = Target {
            served,
            namespace: path.namespace,
            name: path.name,
        };
        match (&target.name, path.subresource.as_deref()) {
            (Some(name), Some(subresource)) if !has_subresource(&resource, subresource) => {
                Err(Status::not_found(&resource, name).into())
            }
            (_, Some(subresource)) if subresource != "status" => Err(only_kube_apiserver(
                &format!("{}/{subresource} is not stored", path.plural),
            )
            .into()),
            _ => {
                exchange.verb = verb_name(verb);
                let style = negotiate(exchange, &target, verb)?;
                let can_ask = exchange.can_forward && self.is_apiserver_up();
                self.reads.check_coverage(&target.served, can_ask).await?;
                match verb {
                    Verb::Get => self.get(exchange, &mut target, params?, style).await,
                    _ => {
                        Box::pin(self.collection(exchange, &mut target, params?, style, verb)).await
                    }
                }
            }
        }
    }

    /// The verb and the parameters that were judged are the ones that are served. A fault in the
    /// parameters is left for later, since kube-apiserver reports others first.
    async fn authorize(
        &self,
        exchange: &Exchange,
        path: &ResourcePath,
    ) -> Result<(Verb, Result<Params, Status>), Status> {
        let query = exchange.request.uri.query().unwrap_or_default();
        let (verb, params) = if path.name.is_some() && !path.legacy_watch {
            (Verb::Get, Params::for_get(query))
        } else {
            match Params::from_query(query) {
                params if path.legacy_watch => (Verb::Watch, params),
                Ok(params) if params.watch => (Verb::Watch, Ok(params)),
                params => (Verb::List, params),
            }
        };
        let asked = match &params {
            Ok(params) => Attributes::selection(verb_name(verb), path, params),
            Err(fault) if exchange.can_forward => return Err(fault.clone()),
            Err(_) => Attributes::resource(verb_name(verb), path),
        };
        self.access.permit(&exchange.caller, &asked).await?;
        Ok((verb, params))
    }

    async fn get(
        &self,
        exchange: &mut Exchange,
        target: &mut Target,
        params: Params,
        style: Style,
    ) -> Result<Response, ReadError> {
        let room = room(exchange, gzip::is_wanted(&exchange.request.headers));
        let entry = self
            .reads
            .get(target, &params, &room, &mut exchange.trace)
            .await?;
        let mut body = Vec::new();
        self.reads
            .renderer(&target.served, style.media.form)
            .object(&entry, entry.mod_revision, &mut body)?;
        Ok(gzip::if_wanted(&exchange.request.headers, style.whole(body)).await?)
    }

    async fn collection(
        &self,
        exchange: &mut Exchange,
        target: &mut Target,
        params: Params,
        style: Style,
        verb: Verb,
    ) -> Result<Response, ReadError> {
        let (watch, form) = (verb == Verb::Watch, style.media.form);
        let resource = &target.served.resource;
        let compresses = gzip::is_wanted(&exchange.request.headers)
            && (!watch
                || resource
                    .settings
                    .is_on(Feature::WatchListCompression, resource.minor()));
        let room = room(exchange, compresses);
        if exchange.can_forward && self.reads.catalog().may_fail_midway(&target.served, watch) {
            let why = "some of its objects can be served only by kube-apiserver";
            return Err(ReadError::Unservable(why.to_owned()));
        }
        if watch && is_websocket(&exchange.request.headers) {
            let why = "watchcache serves no WebSocket itself; watch over plain HTTP, or start it with --apiserver-kubeconfig";
            return Err(Status::bad_request(why).into());
        }
        if watch {
            let watching = self
                .reads
                .watch(target, &params, &room, &mut exchange.trace)
                .await?;
            let renderer = self.reads.renderer(&target.served, form);
            let served = target.served.clone();
            return Ok(match compresses && watching.is_streaming_list() {
                true => gzip::assemble::watch(&self.reads, watching, renderer, style, served),
                false => style.stream(true, body::watch(watching, renderer, served)),
            });
        }
        // A protobuf list opens with its length.
        let measure = (form.format == Format::Protobuf).then_some(form);
        let listing = self
            .reads
            .list(target, &params, measure, &room, &mut exchange.trace)
            .await?;
        let mut renderer = self.reads.renderer(&target.served, form);
        if compresses && gzip::assemble::suits(&self.reads, &listing, renderer.encoder(), style) {
            let served = target.served.clone();
            return gzip::assemble::list(&self.reads, listing, renderer, style, served).await;
        }
        let response = style.stream(
            false,
            body::list(listing, renderer, style, target.served.clone()).await?,
        );
        Ok(gzip::if_wanted(&exchange.request.headers, response).await?)
    }
}

fn room(exchange: &Exchange, compresses: bool) -> Room {
    let extra = if compresses { gzip::MEMORY } else { 0 };
    Room::new(net::account(&exchange.request.extensions), extra)
}

fn is_websocket(headers: &HeaderMap) -> bool {
    header(headers, UPGRADE).is_some_and(|protocol| protocol.eq_ignore_ascii_case("websocket"))
}

fn verb_name(verb: Verb) -> &'static str {
    match verb {
        Verb::Get => "get",
        Verb::List => "list",
        Verb::Watch => "watch",
    }
}

fn negotiate(exchange: &mut Exchange, target: &Target, verb: Verb) -> Result<Style, Status> {
    let (headers, query) = (&exchange.request.headers, exchange.request.uri.query());
    let is_builtin = target.served.resource.custom.is_none();
    let media = accept::negotiate(header(headers, ACCEPT), is_builtin, verb)?;
    let mut style = Style::new(media, headers, query);
    match &mut style.media.form.view {
        // A Status has no other view, so errors follow only this choice.
        View::Objects => exchange.style.media = media,
        View::Metadata(_) => {}
        View::Table(_, include) => *include = Params::include_in(query.unwrap_or_default())?,
    }
    Ok(style)
}

/// Whether the resource has a path of this shape.
fn exists(resource: &Resource, path: &ResourcePath) -> bool {
    let scope_fits = match resource.namespaced {
        true => path.namespace.is_some() || path.name.is_none(),
        false => path.namespace.is_none(),
    };
    // For a custom resource, kube-apiserver says instead that the object is not found.
    let subresource_fits =
        |subresource| resource.custom.is_some() || has_subresource(resource, subresource);
    scope_fits && path.subresource.as_deref().is_none_or(subresource_fits)
}

fn has_subresource(resource: &Resource, subresource: &str) -> bool {
    if subresource == "status" {
        resource.has_status
    } else {
        COMPUTED.contains(&subresource)
    }
}

fn check_method(method: &Method, resource: &Resource) -> Result<(), Status> {
    match *method {
        Method::GET => Ok(()),
        Method::HEAD if resource.custom.is_some() => Ok(()),
        Method::POST | Method::PUT | Method::PATCH | Method::DELETE => {
            Err(only_kube_apiserver("watchcache only reads"))
        }
        _ => Err(Status::unknown_method()),
    }
}

fn only_kube_apiserver(why: &str) -> Status {
    Status::method_not_allowed(format!("{why}; send this request to kube-apiserver"))
}

/// A CRD's author wrote the text, so one that a header cannot hold is left out.
fn warning(text: &str) -> Option<HeaderValue> {
    let quoted = text.replace('\\', "\\\\").replace('"', "\\\"");
    HeaderValue::from_bytes(format!("299 - \"{quoted}\"").as_bytes())
        .ok()
        .filter(|_| !text.contains(char::is_control))
}
