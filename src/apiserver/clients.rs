//! From a kubeconfig to two HTTP clients: one with its credentials, and one with none.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri};
use hyper::body::Incoming;
use hyper_util::client::legacy::ResponseFuture;
use jiff::Timestamp;
use tokio::sync::Mutex;
use tonic::body::Body;
use tower::BoxError;

use super::kubeconfig::{Context, Credentials};
use super::plugin::Plugin;
use super::transport::{Pool, Proxy, Transport};
use super::{Error, PATIENCE, impersonation};
use crate::tls::{self, Reloading};

/// Whose kubeconfig it is.
#[derive(Clone)]
pub enum Owner {
    /// The server is sent callers' tokens and decides who may read, so it must be verified.
    Sidecar,
    /// A command's user, for whom all works that works in kubectl.
    User { context: Option<String> },
}

/// The clients of one reading of a kubeconfig.
pub struct Clients {
    /// With no final slash.
    server: String,
    transport: Transport,
    anonymous: Pool,
    login: Login,
    /// How long a plugin may run. A command's user may take any time to log in.
    patience: Duration,
    /// The headers for the kubeconfig's `as`.
    impersonation: HeaderMap,
}

enum Login {
    Fixed(Arc<Session>),
    /// Under the lock, so that requests share a run of the plugin.
    Plugin(Box<Plugin>, Mutex<Option<Arc<Session>>>),
}

/// Credentials, and the connections that were made with them.
pub struct Session {
    pool: Pool,
    authorization: Option<HeaderValue>,
    expiry: Option<Timestamp>,
}

pub fn load(path: &Path, owner: Owner) -> Result<Reloading<Clients>, tls::Error> {
    let read = {
        let (path, owner) = (path.to_owned(), owner.clone());
        move || match &owner {
            Owner::Sidecar => Context::read(&path, None),
            Owner::User { context } => Context::read(&path, context.as_deref()),
        }
    };
    let files = {
        let (path, read) = (path.to_owned(), read.clone());
        // A pipe can be read only once.
        move || match path.is_file().then(&read) {
            Some(Ok(context)) => [context.files(), vec![path.clone()]].concat(),
            Some(Err(_)) => vec![path.clone()],
            None if path.exists() => Vec::new(),
            None => vec![path.clone()],
        }
    };
    let path = path.to_owned();
    Reloading::new(files, move || {
        let clients = read().and_then(|context| Clients::new(&context, &owner));
        clients.map_err(|cause| tls::fault(&path, cause))
    })
}

pub fn load_service_account(folder: &Path, server: &str) -> Result<Reloading<Clients>, tls::Error> {
    let context = Context::service_account(folder, server);
    let (files, folder) = (context.files(), folder.to_owned());
    Reloading::new(
        move || files.clone(),
        move || Clients::new(&context, &Owner::Sidecar).map_err(|cause| tls::fault(&folder, cause)),
    )
}

impl Clients {
    fn new(context: &Context, owner: &Owner) -> Result<Self, BoxError> {
        let impersonated = context.impersonated()?;
        let transport = match owner {
            Owner::Sidecar if !context.is_verified()? => {
                return Err(
                    "the server must be https, without insecure-skip-tls-verify: \
                        it is sent callers' tokens, and decides who may read"
                        .into(),
                );
            }
            Owner::Sidecar if impersonated.is_some() => {
                return Err("its user may not act `as` another".into());
            }
            // kubeadm copies the host's proxy variables into static pods, whatever they were for.
            Owner::Sidecar => context.transport(|_| None)?,
            Owner::User { .. } => context.transport(Proxy::from_environment)?,
        };
        let mut impersonation = HeaderMap::new();
        if let Some(user) = &impersonated {
            impersonation::add(&mut impersonation, user)
                .map_err(|fault| format!("the impersonated {fault}"))?;
        }
        let login = match context.credentials()? {
            (_, Some(plugin)) => Login::Plugin(plugin.into(), Mutex::default()),
            (credentials, None) => Login::Fixed(Session::new(&transport, credentials, None)),
        };
        let server = context.server()?.to_string();
        let server = server.split('?').next().unwrap_or_default();
        Ok(Self {
            server: server.trim_end_matches('/').to_owned(),
            patience: match owner {
                Owner::Sidecar => PATIENCE,
                Owner::User { .. } => Duration::MAX,
            },
            anonymous: transport.pool(None),
            transport,
            login,
            impersonation,
        })
    }

    /// The same path and query, on kube-apiserver and nowhere else.
    pub fn locate(&self, uri: &Uri) -> Result<Uri, BoxError> {
        let target = uri.path_and_query().map_or("", PathAndQuery::as_str);
        let slash = if target.starts_with('/') { "" } else { "/" };
        Ok([&self.server, slash, target].concat().try_into()?)
    }

    pub fn send_anonymously(&self, request: Request<Body>) -> ResponseFuture {
        self.anonymous.request(request)
    }

    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>, Error> {
        let session = self.session().await?;
        request.headers_mut().extend(self.impersonation.clone());
        if let Some(authorization) = session.authorization.clone() {
            request.headers_mut().insert(AUTHORIZATION, authorization);
        }
        let response = session
            .pool
            .request(request)
            .await
            .map_err(BoxError::from)?;
        if let Login::Plugin(_, cached) = &self.login
            && response.status() == StatusCode::UNAUTHORIZED
        {
            // Its credentials were revoked, so the next request asks it for new ones.
            cached
                .lock()
                .await
                .take_if(|cached| Arc::ptr_eq(cached, &session));
        }
        Ok(response)
    }

    pub async fn session(&self) -> Result<Arc<Session>, Error> {
        let (plugin, mut cached) = match &self.login {
            Login::Fixed(session) => return Ok(session.clone()),
            Login::Plugin(plugin, cached) => (plugin, cached.lock().await),
        };
        let is_valid =
            |session: &&Arc<Session>| session.expiry.is_none_or(|at| Timestamp::now() < at);
        if let Some(session) = cached.as_ref().filter(is_valid) {
            return Ok(session.clone());
        }
        let failed = |cause: BoxError| Error::Plugin(plugin.command.clone(), cause.to_string());
        let run = tokio::time::timeout(self.patience, plugin.run()).await;
        let run = run.unwrap_or_else(|_| Err(format!("it ran for {:?}", self.patience).into()));
        let (credentials, expiry) = run.map_err(failed)?;
        Ok(cached
            .insert(Session::new(&self.transport, credentials, expiry))
            .clone())
    }
}

impl Session {
    fn new(
        transport: &Transport,
        credentials: Credentials,
        expiry: Option<Timestamp>,
    ) -> Arc<Self> {
        Arc::new(Self {
            pool: transport.pool(credentials.certificate.as_ref()),
            authorization: credentials.authorization,
            expiry,
        })
    }
}
