//! What kube-apiserver lets on about its storage, to a user who may read no object.

use std::collections::HashSet;

use http::Request;
use tonic::body::Body;

use super::{ApiServer, Error, PATIENCE};

const LONGEST_PAGE: usize = 32 << 20;
/// The first release whose health checks name every etcd.
const NAMES_OVERRIDES: u32 = 34;

impl ApiServer {
    /// How many etcds it has beside the main one, if it can and will tell.
    pub async fn overrides(&self) -> Result<Option<usize>, Error> {
        if self.release().await? < NAMES_OVERRIDES {
            return Ok(None);
        }
        // The page lists its checks even when one of them fails.
        let page = self.page("/readyz?verbose").await?;
        let checks = Vec::from_iter(
            page.lines()
                .filter_map(|line| line.get(3..)?.split(' ').next()),
        );
        let is_override = |check: &&&str| {
            check
                .strip_prefix("etcd-override-")
                .is_some_and(|n| n.parse::<u32>().is_ok())
        };
        Ok(checks
            .contains(&"etcd")
            .then(|| checks.iter().filter(is_override).count()))
    }

    /// The resources that it has counted objects of, if it will tell.
    pub async fn filled_resources(&self) -> Result<Option<HashSet<String>>, Error> {
        let page = self.page("/metrics").await?;
        let counts = page.lines().filter_map(|line| {
            line.strip_prefix("apiserver_storage_objects{resource=\"")?
                .split_once("\"} ")
        });
        let counts = Vec::from_iter(counts);
        let filled = counts
            .iter()
            .filter(|(_, count)| count.parse().is_ok_and(|count: f64| count > 0.0));
        Ok((!counts.is_empty()).then(|| filled.map(|(name, _)| name.to_string()).collect()))
    }

    async fn page(&self, path: &'static str) -> Result<String, Error> {
        let mut request = Request::new(Body::empty());
        *request.uri_mut() = http::Uri::from_static(path);
        let answer = tokio::time::timeout(PATIENCE, self.fetch(request, LONGEST_PAGE)).await;
        Ok(String::from_utf8_lossy(answer.map_err(|_| Error::Silent)??.body()).into_owned())
    }
}
