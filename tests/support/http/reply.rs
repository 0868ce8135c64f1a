//! An answer that has been read to its end.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use reqwest::RequestBuilder;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::within;

/// A whole answer.
pub struct Reply {
    /// The status code.
    pub status: u16,
    /// The headers.
    pub headers: HeaderMap,
    /// The body, as it was sent.
    pub body: Bytes,
}

impl Reply {
    pub(super) async fn of(path: &str, request: RequestBuilder) -> reqwest::Result<Self> {
        within(&format!("{path} answers"), async {
            let response = request.send().await?;
            Ok(Self {
                status: response.status().as_u16(),
                headers: response.headers().clone(),
                body: response.bytes().await?,
            })
        })
        .await
    }

    /// Fails unless the status is 2xx.
    #[track_caller]
    pub fn success(self) -> Self {
        assert!((200..300).contains(&self.status), "{self:?}");
        self
    }

    /// A header's value; empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().expect("an ASCII header"))
    }

    /// The body as text.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// The body as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_slice(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("not JSON ({error}): {self:?}"),
        }
    }

    /// The `metadata.resourceVersion` of a JSON object or list.
    #[track_caller]
    pub fn revision(&self) -> i64 {
        match self.json()["metadata"]["resourceVersion"]
            .as_str()
            .map(str::parse)
        {
            Some(Ok(revision)) => revision,
            _ => panic!("no resourceVersion: {self:?}"),
        }
    }

    /// The items of a JSON list, in order, as `namespace/name` or `name`.
    #[track_caller]
    pub fn names(&self) -> Vec<String> {
        let list = self.json();
        let Some(items) = list["items"].as_array() else {
            panic!("not a list: {self:?}")
        };
        let name = |item: &Value| {
            let parts = ["namespace", "name"].map(|part| item["metadata"][part].as_str());
            parts.into_iter().flatten().collect::<Vec<_>>().join("/")
        };
        items.iter().map(name).collect()
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {:?} {:.2000}",
            self.status,
            self.headers,
            self.text()
        )
    }
}
