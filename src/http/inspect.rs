//! `/watchcache/consistency`, `/watchcache/stats`, `/watchcache/top` and `/watchcache/history/…`.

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
        let top = count(exchange, "top")?;
        let stats = self.inspector.stats(&self.access, &exchange.caller, top);
        Ok(exchange.style.document(&stats.await?)?)
    }

    pub(super) fn top(&self, exchange: &Exchange) -> Result<Response, ReadError> {
        only_get(exchange)?;
        let (rows, minutes) = (count(exchange, "top")?, count(exchange, "minutes")?);
        let sort = parameter(exchange, "sort").unwrap_or_default();
        let top = self.inspector.clients.top(rows, minutes, &sort)?;
        Ok(exchange.style.document(&top)?)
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

fn parameter(exchange: &Exchange, name: &str) -> Option<String> {
    let query = exchange.request.uri.query().unwrap_or_default();
    let pair = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name);
    pair.map(|(_, value)| value.into_owned())
}

/// Zero if it is absent.
fn count(exchange: &Exchange, name: &str) -> Result<u32, Status> {
    let count = parameter(exchange, name).map_or(Ok(0), |value| value.parse());
    count.map_err(|_| Status::bad_request(format!("{name} is not a count")))
}

pub(super) fn only_get(exchange: &Exchange) -> Result<(), Status> {
    let is_get = exchange.request.method == Method::GET;
    is_get.then_some(()).ok_or_else(Status::unknown_method)
}
