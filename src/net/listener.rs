//! Addresses to listen on, and the sockets bound to them.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs, io};

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, UnixListener};

use crate::access::Reach;
use crate::tls::ServerTls;

/// Every watcher of a restarted replica connects at once.
const BACKLOG: u32 = 4096;
/// Finds the peers of quiet watches that have vanished.
const TCP_KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    Off,
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Address {
    pub fn reach(&self) -> Option<Reach> {
        match self {
            Self::Off => None,
            Self::Tcp(address) if address.ip().to_canonical().is_loopback() => {
                Some(Reach::Loopback)
            }
            Self::Tcp(_) => Some(Reach::Network),
            Self::Unix(_) => Some(Reach::Socket),
        }
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text == "off" {
            return Ok(Self::Off);
        }
        if let Some(path) = text.strip_prefix("unix:").filter(|path| !path.is_empty()) {
            return Ok(Self::Unix(path.strip_prefix("//").unwrap_or(path).into()));
        }
        let text = match text.rsplit_once(':') {
            Some(("", port)) => format!("0.0.0.0:{port}"),
            // As in Go, any host may be in brackets, so `[$(POD_IP)]:9379` suits both families.
            Some((host, port)) if !host.contains(':') => {
                let bare = host.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
                format!("{}:{port}", bare.unwrap_or(host))
            }
            _ => text.to_owned(),
        };
        let resolved = text
            .to_socket_addrs()
            .map(|found| found.min_by_key(SocketAddr::is_ipv6));
        match resolved {
            Ok(Some(address)) => Ok(Self::Tcp(address)),
            _ => Err("write HOST:PORT with a host of this machine, :PORT, unix:PATH or off".into()),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("off"),
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

pub struct Listener {
    /// `http`, `grpc` and so on: the first word of its flag.
    pub name: &'static str,
    /// A Unix socket never speaks TLS.
    pub tls: Option<Arc<ServerTls>>,
    socket: Socket,
}

enum Socket {
    Tcp(TcpListener),
    Unix(UnixListener, PathBuf),
}

/// A connection: TCP, a Unix socket, or TLS over one of them.
pub trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

impl Listener {
    /// `None` if the address is `off`.
    pub fn bind(
        name: &'static str,
        address: &Address,
        tls: Option<Arc<ServerTls>>,
    ) -> io::Result<Option<Self>> {
        let (socket, tls) = match address {
            Address::Off => return Ok(None),
            Address::Tcp(address) => (Socket::Tcp(bind_tcp(*address)?), tls),
            Address::Unix(path) => (Socket::Unix(bind_unix(path)?, path.clone()), None),
        };
        Ok(Some(Self { name, tls, socket }))
    }

    /// With the port that the kernel chose, if it was asked to.
    pub fn address(&self) -> io::Result<Address> {
        match &self.socket {
            Socket::Tcp(listener) => listener.local_addr().map(Address::Tcp),
            Socket::Unix(_, path) => Ok(Address::Unix(path.clone())),
        }
    }

    /// A connection, its file descriptor, and where it is from unless the socket is a Unix one.
    pub(super) async fn accept(&self) -> io::Result<(Box<dyn Io>, RawFd, Option<IpAddr>)> {
        match &self.socket {
            Socket::Tcp(listener) => {
                let (stream, from) = listener.accept().await?;
                // These fail only for a peer that is gone already, which the first read reports.
                let _ = stream.set_nodelay(true);
                let _ = SockRef::from(&stream).set_tcp_keepalive(&TCP_KEEPALIVE);
                let descriptor = stream.as_raw_fd();
                Ok((Box::new(stream), descriptor, Some(from.ip().to_canonical())))
            }
            Socket::Unix(listener, _) => {
                let (stream, _) = listener.accept().await?;
                let descriptor = stream.as_raw_fd();
                Ok((Box::new(stream), descriptor, None))
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Socket::Unix(_, path) = &self.socket {
            let _ = fs::remove_file(path);
        }
    }
}

fn bind_tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Replaces a socket that a killed process left behind, but nothing else.
fn bind_unix(path: &Path) -> io::Result<UnixListener> {
    let is_socket = path
        .symlink_metadata()
        .is_ok_and(|meta| meta.file_type().is_socket());
    let is_dead = || {
        std::os::unix::net::UnixStream::connect(path)
            .is_err_and(|e| e.kind() == io::ErrorKind::ConnectionRefused)
    };
    if is_socket && is_dead() {
        fs::remove_file(path)?;
    }
    // Nobody can connect before `listen`, so the mode is in place in time.
    let socket = tokio::net::UnixSocket::new_stream()?;
    socket.bind(path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
    socket.listen(BACKLOG)
}
