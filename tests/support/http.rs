//! One HTTP client for both kube-apiserver and the sidecar.

mod reply;
mod stream;

use std::fs;

use reqwest::header::{HeaderMap, HeaderName};
use reqwest::{Certificate, Client, Method, RequestBuilder};
use serde_json::Value;

pub use self::reply::Reply;
pub use self::stream::Stream;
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
    loopback_name: Option<String>,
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
        if let Some(name) = &self.loopback_name {
            builder = builder.resolve(name, ([127, 0, 0, 1], 0).into());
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

    /// Finds the host of this name on loopback.
    pub fn on_loopback(&self, name: &str) -> Self {
        self.over(Transport {
            loopback_name: Some(name.to_owned()),
            ..self.transport.clone()
        })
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
            .insert(name, value.as_bytes().try_into().expect("a header's value"));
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
        Stream::of(path, response)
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
