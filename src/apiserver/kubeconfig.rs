//! Reads a kubeconfig as kubectl does: one context, and only the cluster and the user that it names.
//!
//! No error quotes a value from the file, other than a name or a path, since it holds credentials.

mod node;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::uri::Scheme;
use http::{HeaderValue, Uri};
use serde_json::{Value, json};
use tower::BoxError;

use self::node::Node;
use super::UserInfo;
use super::plugin::Plugin;
use super::transport::{Proxy, Transport};
use crate::tls::{Identity, Pem, Trust};

/// The cluster and the user of one context.
pub struct Context {
    cluster: Node,
    /// An error only if the user is needed: kubectl sends no credentials over plain HTTP.
    user: Result<Node, String>,
}

/// How a user proves who it is.
#[derive(Default)]
pub struct Credentials {
    pub certificate: Option<Identity>,
    pub authorization: Option<HeaderValue>,
}

impl Context {
    /// The context called `name`, or else the current one.
    pub fn read(path: &Path, name: Option<&str>) -> Result<Self, BoxError> {
        let file = Node::read(path)?;
        let name = name
            .or(file.text("current-context")?)
            .ok_or("it has no current-context")?;
        let context = file.named("context", name)?;
        let cluster = context.text("cluster")?;
        let cluster = cluster.ok_or_else(|| format!("its context {name:?} names no cluster"))?;
        Ok(Self {
            cluster: file.named("cluster", cluster)?,
            user: match context.text("user")? {
                Some(user) => file.named("user", user),
                None => Ok(Node::default()),
            },
        })
    }

    /// What a kubeconfig would say of the service account that is mounted at `folder`.
    pub fn service_account(folder: &Path, server: &str) -> Self {
        let cluster = [("server", server), ("certificate-authority", "ca.crt")];
        Self {
            cluster: Node::of(folder, &cluster),
            user: Ok(Node::of(folder, &[("tokenFile", "token")])),
        }
    }

    /// The other files that it reads.
    pub fn files(&self) -> Vec<PathBuf> {
        let of_user = |user: &Node| {
            ["tokenFile", "client-certificate", "client-key"].map(|field| user.path(field))
        };
        let paths = self.user.iter().flat_map(of_user);
        let paths = paths.chain([self.cluster.path("certificate-authority")]);
        paths.flatten().flatten().collect()
    }

    /// A server with no scheme is plain HTTP, whatever else the cluster has. It may have a path.
    pub fn server(&self) -> Result<Uri, BoxError> {
        let text = self.cluster.text("server")?;
        let text = text.ok_or("its cluster has no server")?;
        let scheme = if text.contains("://") { "" } else { "http://" };
        let is_usable = |uri: &Uri| {
            let port = uri
                .authority()
                .map_or("", |a| &a.as_str()[a.host().len()..]);
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.host().is_some_and(|host| !host.is_empty())
                && (port.is_empty() || uri.port().is_some())
        };
        match format!("{scheme}{text}").parse::<Uri>() {
            Ok(uri) if uri.authority().is_some_and(|a| a.as_str().contains('@')) => {
                Err("its server may not hold a user or a password: give them under `users`".into())
            }
            Ok(uri) if is_usable(&uri) => Ok(uri),
            _ => Err("its server must be https://HOST:PORT, http://HOST:PORT or HOST:PORT".into()),
        }
    }

    fn is_tls(&self) -> Result<bool, BoxError> {
        Ok(self.server()?.scheme() == Some(&Scheme::HTTPS))
    }

    /// Whether the server proves who it is.
    pub fn is_verified(&self) -> Result<bool, BoxError> {
        Ok(self.is_tls()? && !self.cluster.flag("insecure-skip-tls-verify")?)
    }

    /// `fallback` gives the proxy of a server whose cluster has no `proxy-url`.
    pub fn transport(&self, fallback: fn(&Uri) -> Option<Proxy>) -> Result<Transport, BoxError> {
        let server = self.server()?;
        let proxy = match self.cluster.text("proxy-url")? {
            Some(url) => Some(Proxy::parse(url, &server).ok_or(
                "its proxy-url must begin with http://, https:// or socks5://, and name a host",
            )?),
            None => fallback(&server),
        };
        let needs_trust = self.is_tls()? || proxy.as_ref().is_some_and(Proxy::is_tls);
        let name = self.cluster.text("tls-server-name")?;
        let name = name.map(|name| name.to_owned().try_into()).transpose();
        Ok(Transport {
            trust: needs_trust.then(|| self.trust()).transpose()?,
            name: name.map_err(|_| "its tls-server-name is not a host name or an address")?,
            proxy,
        })
    }

    fn trust(&self) -> Result<Trust, BoxError> {
        let authority = self.cluster.pem("certificate-authority")?;
        match (authority, self.cluster.flag("insecure-skip-tls-verify")?) {
            (Some(_), true) => Err(
                "its cluster has both a certificate-authority and insecure-skip-tls-verify".into(),
            ),
            (Some(authority), false) => Ok(Trust::authority(&authority)?),
            (None, true) => Ok(Trust::any_server()),
            (None, false) => Trust::system().ok_or_else(|| {
                "its cluster has no certificate-authority, and the system has none either".into()
            }),
        }
    }

    /// Whom the user acts `as`.
    pub fn impersonated(&self) -> Result<Option<UserInfo>, BoxError> {
        let Ok(user) = &self.user else {
            return Ok(None);
        };
        let extra = user.child("as-user-extra")?.unwrap_or_default();
        let extra = extra.keys().map(|key| Ok((key.into(), extra.texts(key)?)));
        let other = UserInfo {
            username: user.text("as")?.unwrap_or_default().into(),
            uid: user.text("as-uid")?.unwrap_or_default().into(),
            groups: user.texts("as-groups")?,
            extra: extra.collect::<Result<BTreeMap<_, _>, String>>()?,
        };
        let has_details =
            !(other.uid.is_empty() && other.groups.is_empty() && other.extra.is_empty());
        match other.username.is_empty() {
            true if has_details => {
                Err("its user has as-uid, as-groups or as-user-extra without `as`".into())
            }
            true => Ok(None),
            false => Ok(Some(other)),
        }
    }

    /// What the file itself gives, and the plugin to ask if it gives nothing.
    pub fn credentials(&self) -> Result<(Credentials, Option<Plugin>), BoxError> {
        if !self.is_tls()? {
            return Ok(Default::default());
        }
        let user = self.user.as_ref().map_err(String::clone)?;
        let certificate = user.pem("client-certificate")?.map(|certificate| {
            let key = user.pem("client-key")?;
            let key = key.ok_or("its user has a client-certificate and no client-key")?;
            Ok::<_, BoxError>(Identity::new(&certificate, &key)?)
        });
        let own = Credentials {
            certificate: certificate.transpose()?,
            authorization: authorization(user)?,
        };
        let needs_plugin = own.certificate.is_none() && own.authorization.is_none();
        let exec = user.child("exec")?.filter(|_| needs_plugin);
        Ok((own, exec.map(|exec| self.plugin(&exec)).transpose()?))
    }

    fn plugin(&self, exec: &Node) -> Result<Plugin, BoxError> {
        let command = exec.text("command")?.ok_or("its exec has no command")?;
        let variable = |entry: Node| {
            let name = entry
                .text("name")?
                .ok_or("an env of its exec has no name")?;
            Ok::<_, BoxError>((name.into(), entry.text("value")?.unwrap_or_default().into()))
        };
        let api_version = exec.text("apiVersion")?.unwrap_or_default();
        let version = api_version.strip_prefix("client.authentication.k8s.io/");
        if !matches!(version, Some("v1" | "v1beta1")) {
            return Err(
                "the apiVersion of its exec must be client.authentication.k8s.io/v1 or v1beta1"
                    .into(),
            );
        }
        let provides_cluster = exec.flag("provideClusterInfo")?;
        Ok(Plugin {
            // A bare name is looked for on PATH.
            command: match exec.path("command")? {
                Some(path) if command.contains('/') => path,
                _ => command.into(),
            },
            args: exec.texts("args")?,
            env: Result::from_iter(exec.children("env")?.into_iter().map(variable))?,
            api_version: api_version.into(),
            install_hint: exec.text("installHint")?.map(str::to_owned),
            may_prompt: exec.text("interactiveMode")? != Some("Never"),
            cluster: provides_cluster.then(|| self.cluster_info()).transpose()?,
        })
    }

    /// `spec.cluster` of an ExecCredential.
    fn cluster_info(&self) -> Result<Value, BoxError> {
        let cluster = &self.cluster;
        let authority = cluster.pem("certificate-authority")?;
        let extensions = cluster.children("extensions")?;
        let is_for_exec = |e: &&Node| e.value("name") == "client.authentication.k8s.io/exec";
        let mut info = json!({
            "server": cluster.value("server"),
            "tls-server-name": cluster.value("tls-server-name"),
            "insecure-skip-tls-verify": cluster.value("insecure-skip-tls-verify"),
            "certificate-authority-data": authority.map(|Pem { text, .. }| BASE64_STANDARD.encode(text)),
            "proxy-url": cluster.value("proxy-url"),
            "config": extensions.iter().find(is_for_exec).map(|e| e.value("extension")),
        });
        if let Some(members) = info.as_object_mut() {
            members.retain(|_, member| !member.is_null());
        }
        Ok(info)
    }
}

fn authorization(user: &Node) -> Result<Option<HeaderValue>, BoxError> {
    let (name, password) = (user.text("username")?, user.text("password")?);
    match (token(user)?, name) {
        (Some(_), Some(_)) => Err("its user has both a token and a username".into()),
        (Some(token), None) => Ok(Some(
            bearer(&token).ok_or("its token is not one line of text")?,
        )),
        (None, Some(name)) => {
            let pair = BASE64_STANDARD.encode(format!("{name}:{}", password.unwrap_or_default()));
            Ok(sensitive(format!("Basic {pair}")))
        }
        (None, None) => Ok(None),
    }
}

/// A `tokenFile` wins over a `token` for as long as it can be read.
fn token(user: &Node) -> Result<Option<String>, BoxError> {
    let inline = user.text("token")?.map(str::to_owned);
    if let Some(file) = user.path("tokenFile")? {
        let fault = match std::fs::read_to_string(&file) {
            Ok(token) if bearer(&token).is_some() => return Ok(Some(token)),
            Ok(_) => format!("its tokenFile {file:?} does not hold a token"),
            Err(error) => format!("cannot read its tokenFile {file:?}: {error}"),
        };
        return Ok(Some(inline.ok_or(fault)?));
    }
    let Some(provider) = user.child("auth-provider")?.filter(|_| inline.is_none()) else {
        return Ok(inline);
    };
    let name = provider.text("name")?.unwrap_or_default();
    let config = provider.child("config")?.unwrap_or_default();
    match config.text("id-token")? {
        Some(token) if name == "oidc" => Ok(Some(token.into())),
        _ if name == "oidc" => {
            Err("its auth-provider has no id-token: run kubectl once to get one".into())
        }
        _ => Err(
            format!("kubectl no longer has the auth-provider {name:?}: use an exec plugin").into(),
        ),
    }
}

/// `None` unless `token`, but for the space around it, is one line of text.
pub fn bearer(token: &str) -> Option<HeaderValue> {
    let token = token.trim();
    let is_text = !token.is_empty() && token.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    sensitive(format!("Bearer {token}")).filter(|_| is_text)
}

fn sensitive(text: String) -> Option<HeaderValue> {
    let mut header = HeaderValue::try_from(text).ok()?;
    header.set_sensitive(true);
    Some(header)
}
