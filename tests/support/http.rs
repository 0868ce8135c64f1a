//! One HTTP client for both kube-apiserver and the sidecar.

use std::borrow::Cow;
use std::{fmt, fs};

use bytes::{Buf, Bytes, BytesMut};
use reqwest::header::{HeaderMap, HeaderName};
use reqwest::{Certificate, Client, Method, RequestBuilder, Response};
use serde_json::Value;

use crate::{Identity, Metrics, within};

/// The media type of Kubernetes' protobuf.
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

/// A client of one server. Each setting returns a new client: `http.accept(PROTOBUF).get(path)`.
#[derive(Clone)]
pub struct Http {
    base: String,
    transport: Transport,
    headers: HeaderMap,
    client: Client,
}

#[derive(Clone, Default)]
struct Transport {
    socket: Option<String>,
    ca: Option<String>,
    identity: Option<Identity>,
    http2: bool,
}

impl Transport {
    fn client(&self) -> Client {
        // Fails only if another client has installed it already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let read = |path: &String| fs::read(path).expect("read a PEM file");
        let roots = self
            .ca
            .iter()
            .map(|ca| Certificate::from_pem(&read(ca)).expect("a CA"));
        let mut builder = Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent("watchcache-tests")
            .tls_certs_only(roots);
        if let Some(Identity { cert, key }) = &self.identity {
            let pem = [read(cert), read(key)].concat();
            builder = builder.identity(reqwest::Identity::from_pem(&pem).expect("an identity"));
        }
        if let Some(socket) = &self.socket {
            builder = builder.unix_socket(socket.as_str());
        }
        let builder = if self.http2 {
            builder.http2_prior_knowledge()
        } else {
            builder.http1_only()
        };
        builder.build().expect("build an HTTP client")
    }
}

impl Http {
    /// An HTTP/1.1 client of `http://…`, `https://…` or `unix:PATH`.
    pub fn new(url: &str) -> Self {
        let socket = url.strip_prefix("unix:").map(str::to_owned);
        let base = if socket.is_some() {
            "http://localhost"
        } else {
            url
        }
        .to_owned();
        let transport = Transport {
            socket,
            ..Transport::default()
        };
        Self {
            base,
            client: transport.client(),
            transport,
            headers: HeaderMap::new(),
        }
    }

    /// Trusts the authority in this file, and no other.
    pub fn trust(&self, ca: &str) -> Self {
        self.over(Transport {
            ca: Some(ca.to_owned()),
            ..self.transport.clone()
        })
    }

    /// Presents a client certificate.
    pub fn identity(&self, identity: &Identity) -> Self {
        self.over(Transport {
            identity: Some(identity.clone()),
            ..self.transport.clone()
        })
    }

    /// Speaks HTTP/2.
    pub fn http2(&self) -> Self {
        self.over(Transport {
            http2: true,
            ..self.transport.clone()
        })
    }

    fn over(&self, transport: Transport) -> Self {
        Self {
            client: transport.client(),
            transport,
            ..self.clone()
        }
    }

    /// Sends this header, in place of any earlier value.
    pub fn header(&self, name: &str, value: &str) -> Self {
        let name: HeaderName = name.parse().expect("a header's name");
        let mut http = self.clone();
        http.headers
            .insert(name, value.parse().expect("a header's value"));
        http
    }

    /// Asks for this media type.
    pub fn accept(&self, media: &str) -> Self {
        self.header("accept", media)
    }

    /// Sends this bearer token.
    pub fn token(&self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    /// A request to finish by hand, when no method below fits.
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let method: Method = method.parse().expect("a method");
        self.client
            .request(method, format!("{}{path}", self.base))
            .headers(self.headers.clone())
    }

    /// A GET that may find no server, or be cut short.
    pub async fn try_get(&self, path: &str) -> reqwest::Result<Reply> {
        Reply::of(path, self.request("GET", path)).await
    }

    /// A GET that must be answered, with any status.
    pub async fn get(&self, path: &str) -> Reply {
        self.send("GET", path, None).await
    }

    /// Whether a GET is answered with 200.
    pub async fn is_ok(&self, path: &str) -> bool {
        self.try_get(path)
            .await
            .is_ok_and(|reply| reply.status == 200)
    }

    /// Any request that must be answered. The body of a PATCH is a merge patch.
    pub async fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Reply {
        let mut request = self.request(method, path);
        if method == "PATCH" && !self.headers.contains_key("content-type") {
            request = request.header("content-type", "application/merge-patch+json");
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        let reply = Reply::of(path, request).await;
        reply.unwrap_or_else(|error| panic!("{method} {path}: {error:?}"))
    }

    /// Scrapes `/metrics`.
    pub async fn metrics(&self) -> Metrics {
        Metrics(self.get("/metrics").await.success().text().into_owned())
    }

    /// A GET whose body is read as it comes, with any status.
    pub async fn stream(&self, path: &str) -> Stream {
        let response = within(&format!("{path} answers"), self.request("GET", path).send()).await;
        let response = response.unwrap_or_else(|error| panic!("GET {path}: {error:?}"));
        Stream {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            path: path.to_owned(),
            response,
            buffer: BytesMut::new(),
        }
    }

    /// Opens a watch that must be accepted. `path` is sent as it is, so it holds `watch=true`.
    pub async fn watch(&self, path: &str) -> Stream {
        let stream = self.stream(path).await;
        if stream.status != 200 {
            panic!(
                "GET {path}: {} {:?}",
                stream.status,
                stream.response.text().await
            );
        }
        stream
    }
}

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
    async fn of(path: &str, request: RequestBuilder) -> reqwest::Result<Self> {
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

/// An answer that is still arriving, such as a watch.
pub struct Stream {
    /// The status code.
    pub status: u16,
    /// The headers.
    pub headers: HeaderMap,
    path: String,
    response: Response,
    buffer: BytesMut,
}

impl Stream {
    /// The next JSON event, which must come.
    pub async fn event(&mut self) -> Value {
        let event = self.next().await;
        event.unwrap_or_else(|| panic!("{} ended instead of sending an event", self.path))
    }

    /// The next JSON event, or `None` at a clean end.
    pub async fn next(&mut self) -> Option<Value> {
        let line = self
            .line()
            .await
            .unwrap_or_else(|error| panic!("{}: {error:?}", self.path))?;
        let event = serde_json::from_slice(&line);
        Some(event.unwrap_or_else(|error| panic!("{}: {error} in {line:?}", self.path)))
    }

    /// Every JSON event up to a clean end.
    pub async fn rest(&mut self) -> Vec<Value> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }

    /// The next line with its newline; `None` at a clean end; an error if the server aborted.
    pub async fn line(&mut self) -> reqwest::Result<Option<Bytes>> {
        self.take(|bytes| memchr::memchr(b'\n', bytes).map(|end| end + 1))
            .await
    }

    /// The next protobuf frame, without its length. It ends as [`line`](Self::line) does.
    pub async fn frame(&mut self) -> reqwest::Result<Option<Bytes>> {
        let frame = self.take(|mut bytes| {
            let length = bytes.try_get_u32().ok()? as usize;
            (bytes.len() >= length).then_some(4 + length)
        });
        Ok(frame.await?.map(|frame| frame.slice(4..)))
    }

    /// Reads until `complete` finds a whole piece, and gives its length.
    async fn take(
        &mut self,
        complete: fn(&[u8]) -> Option<usize>,
    ) -> reqwest::Result<Option<Bytes>> {
        loop {
            if let Some(length) = complete(&self.buffer) {
                return Ok(Some(self.buffer.split_to(length).freeze()));
            }
            match within(&format!("{} sends more", self.path), self.response.chunk()).await? {
                Some(chunk) => self.buffer.extend_from_slice(&chunk),
                None if self.buffer.is_empty() => return Ok(None),
                None => panic!("{} ended within an event: {:?}", self.path, self.buffer),
            }
        }
    }
}
