//! The address of one etcd member.

use std::fmt;
use std::str::FromStr;

use http::Uri;
use http::uri::Authority;

const DEFAULT_PORT: u16 = 2379;

/// An address as etcdctl takes it: the scheme and a trailing slash are optional.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint {
    /// `None` when no scheme was given: TLS is then used if it is configured.
    tls: Option<bool>,
    authority: Authority,
}

impl Endpoint {
    /// Settles a missing scheme.
    pub fn or_tls(self, tls: bool) -> Self {
        Self {
            tls: self.tls.or(Some(tls)),
            ..self
        }
    }

    pub fn is_tls(&self) -> bool {
        self.tls == Some(true)
    }

    pub(super) fn scheme(&self) -> http::uri::Scheme {
        if self.is_tls() {
            http::uri::Scheme::HTTPS
        } else {
            http::uri::Scheme::HTTP
        }
    }

    pub(super) fn authority(&self) -> &Authority {
        &self.authority
    }

    pub(super) fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    pub(super) fn port(&self) -> u16 {
        self.authority.port_u16().unwrap_or(DEFAULT_PORT)
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fault = |why: &str| {
            format!("{why}; write an endpoint as http://HOST:PORT or https://HOST:PORT")
        };
        let uri: Uri = text
            .trim()
            .trim_end_matches('/')
            .parse()
            .map_err(|_| fault("not a URL"))?;
        let tls = match uri.scheme_str() {
            None => None,
            Some("http") => Some(false),
            Some("https") => Some(true),
            Some(other) => return Err(fault(&format!("the scheme {other} is not supported"))),
        };
        let authority = uri
            .authority()
            .filter(|a| !a.host().is_empty())
            .ok_or_else(|| fault("no host"))?;
        if authority.as_str().contains('@') {
            return Err(fault("a user belongs in --etcd-user"));
        }
        if authority.port_u16().is_none() && authority.as_str() != authority.host() {
            return Err(fault("the port is not a number below 65536"));
        }
        if !matches!(uri.path(), "" | "/") || uri.query().is_some() {
            return Err(fault("an endpoint has no path"));
        }
        Ok(Self {
            tls,
            authority: authority.clone(),
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}://{}:{}",
            self.scheme(),
            self.authority.host(),
            self.port()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints_are_read_as_etcdctl_reads_them() {
        for (text, tls, expected) in [
            ("127.0.0.1:2379", false, "http://127.0.0.1:2379"),
            (" etcd-0:12379/ ", true, "https://etcd-0:12379"),
            ("http://[::1]:2379/", true, "http://[::1]:2379"),
            ("https://etcd", false, "https://etcd:2379"),
        ] {
            assert_eq!(
                text.parse::<Endpoint>().unwrap().or_tls(tls).to_string(),
                expected
            );
        }
    }

    #[test]
    fn a_bad_endpoint_is_refused_with_its_fault() {
        for (text, fault) in [
            ("", "not a URL"),
            ("ftp://a:1", "scheme ftp"),
            ("a:99999", "port"),
            ("http://a:1/v3", "no path"),
            ("http://u:p@a:1", "--etcd-user"),
        ] {
            let error = text.parse::<Endpoint>().unwrap_err();
            assert!(error.contains(fault), "{text}: {error}");
        }
    }
}
