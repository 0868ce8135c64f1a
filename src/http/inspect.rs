//! `/watchcache/consistency`, `/watchcache/stats` and `/watchcache/history/…`.

use http::Method;

use super::reply::Response;
use super::{Api, Exchange};
use crate::api::path;
use crate::api::status::Status;
use crate::reads::ReadError;

impl Api {
    pub(super) async fn consistency(&self, exchange: &Exchange) -> Result<Response, ReadError> {
        only_get(exchange)?;
        let report = self.inspector.report(&self.access, &exchange.caller).await;
        Ok(exchange.style.document(&report)?)
    }

    pub(super) async fn stats(&self, exchange: &Exchange) -> Result<Response, ReadError> {
        only_get(exchange)?;
        let query = exchange.request.uri.query().unwrap_or_default();
        let top = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "top");
        let top = top.map_or(Ok(0), |(_, value)| value.parse());
        let top = top.map_err(|_| Status::bad_request("top is not a count"))?;
        let stats = self.inspector.stats(&self.access, &exchange.caller, top);
        Ok(exchange.style.document(&stats.await?)?)
    }

    /// `object` is the object's own path.
    pub(super) async fn history(
        &self,
        exchange: &Exchange,
        object: &str,
    ) -> Result<Response, ReadError> {
        only_get(exchange)?;
        let path = path::parse(object)?
            .filter(|path| path.name.is_some() && path.subresource.is_none() && !path.legacy_watch)
            .ok_or_else(|| {
                Status::bad_request(
                    "name one object, as in /watchcache/history/api/v1/namespaces/shop/pods/web",
                )
            })?;
        let history = self.inspector.history(&self.access, &exchange.caller, path);
        Ok(exchange.style.document(&history.await?)?)
    }
}

fn only_get(exchange: &Exchange) -> Result<(), Status> {
    let is_get = exchange.request.method == Method::GET;
    is_get.then_some(()).ok_or_else(Status::unknown_method)
}
