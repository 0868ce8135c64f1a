//! Loopback ports that stay ours while a server starts, dies and starts again.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::TcpSocket;

/// A free loopback port, reserved until dropped. It refuses connections until someone listens.
pub struct Port {
    address: SocketAddr,
    _reservation: Option<TcpSocket>,
}

impl Port {
    /// Has the kernel choose a port.
    pub fn reserve() -> Self {
        // Linux gives the port of a bound socket to nobody who asks for "any port". As long as
        // that socket does not listen, a server that names the port with SO_REUSEADDR (Go's and
        // Rust's do) may still have it. Other kernels do not share, so there it is let go.
        let socket = TcpSocket::new_v4().expect("open a socket");
        socket.set_reuseaddr(true).expect("set SO_REUSEADDR");
        socket
            .bind((Ipv4Addr::LOCALHOST, 0).into())
            .expect("bind a loopback port");
        Self {
            address: socket.local_addr().expect("read the bound address"),
            _reservation: cfg!(target_os = "linux").then_some(socket),
        }
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}
