//! Who is calling, and may they. The mirror holds what RBAC normally guards.

use std::net::IpAddr;
use std::sync::Arc;

use http::header::HOST;
use http::request::Parts;
use http::uri::Authority;

use crate::api::resource::Resource;
use crate::api::status::Status;

/// The subject of a verified client certificate.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Certified {
    /// Its common name.
    pub name: String,
}

impl Certified {
    pub fn from_der(certificate: &[u8]) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
        let name = certificate
            .subject()
            .iter_common_name()
            .last()?
            .as_str()
            .ok()?
            .to_owned();
        Some(Self { name })
    }
}

/// What the connection says about the caller.
#[derive(Debug, Clone, Default)]
pub struct Peer {
    pub certified: Option<Arc<Certified>>,
}

/// How far a listener can be reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// A Unix socket, which its file mode guards.
    Socket,
    Loopback,
    Network,
}

#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// Set when client certificates are verified.
    pub allowed_names: Option<Vec<String>>,
    /// etcd demands credentials, so an open port would lend the sidecar's.
    pub etcd_is_guarded: bool,
    pub insecure_no_auth: bool,
    pub serve_secrets: bool,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0} and has no authentication. Choose one: listen on unix:PATH; set it to off; require client certificates with \
     --tls-cert-file, --tls-private-key-file, --client-ca-file and --client-allowed-names; or accept the risk with --insecure-no-auth"
)]
pub struct Unguarded(&'static str);

#[derive(Debug, Clone)]
enum Rule {
    Anyone,
    /// Only requests addressed to this machine: a web page can reach loopback under a name of its own.
    LocalHost,
    Names(Vec<String>),
}

/// The rules of one listener.
#[derive(Debug, Clone)]
pub struct Access {
    rule: Rule,
    serve_secrets: bool,
}

impl Access {
    pub fn new(settings: &Settings, reach: Reach) -> Result<Self, Unguarded> {
        let rule = match (reach, &settings.allowed_names) {
            (Reach::Socket, _) => Rule::Anyone,
            (_, Some(names)) => Rule::Names(names.clone()),
            _ if settings.insecure_no_auth => Rule::Anyone,
            (Reach::Loopback, _) if !settings.etcd_is_guarded => Rule::LocalHost,
            (Reach::Loopback, _) => {
                return Err(Unguarded(
                    "would give every local process what etcd guards with credentials,",
                ));
            }
            (Reach::Network, _) => return Err(Unguarded("can be reached from the network")),
        };
        Ok(Self {
            rule,
            serve_secrets: settings.serve_secrets,
        })
    }

    /// Judges a caller by the head of its request, whose extensions hold its [`Peer`].
    pub fn admit(&self, request: &Parts) -> Result<(), Status> {
        let header = || {
            request
                .headers
                .get(HOST)
                .map(|host| host.to_str().unwrap_or_default())
        };
        let host = request
            .uri
            .authority()
            .map(Authority::as_str)
            .or_else(header);
        let certified = request
            .extensions
            .get::<Peer>()
            .and_then(|peer| peer.certified.as_ref());
        match (&self.rule, certified) {
            (Rule::Anyone, _) => Ok(()),
            (Rule::LocalHost, _) if host.is_none_or(is_local) => Ok(()),
            (Rule::LocalHost, _) => Err(Status::forbidden(
                "this listener has no authentication, so it answers only when the Host header is localhost or a loopback address",
            )),
            (Rule::Names(_), None) => Err(Status::unauthorized()),
            (Rule::Names(names), Some(caller)) if names.contains(&caller.name) => Ok(()),
            (Rule::Names(_), Some(caller)) => Err(Status::forbidden(format!(
                "the certificate's name {:?} is not in --client-allowed-names",
                caller.name
            ))),
        }
    }

    /// Judges a read by an admitted caller.
    pub fn permit(&self, resource: &Resource) -> Result<(), Status> {
        if resource.group.is_empty() && resource.plural == "secrets" && !self.serve_secrets {
            return Err(Status::forbidden(
                "secrets is forbidden: without RBAC, they are served only with --insecure-serve-secrets",
            ));
        }
        Ok(())
    }
}

fn is_local(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_of_this_machine_are_local() {
        for host in [
            "localhost",
            "LOCALHOST:9379",
            "127.0.0.1:1",
            "127.8.0.1",
            "[::1]:9379",
        ] {
            assert!(is_local(host), "{host}");
        }
        for host in [
            "",
            "example.com",
            "localhost.example.com",
            "127.0.0.1.example.com",
            "localhost@example.com",
        ] {
            assert!(!is_local(host), "{host}");
        }
    }
}
