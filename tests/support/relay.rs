//! A TCP relay that stands between a client and etcd, and misbehaves on request.
//!
//! Every fault works on TLS too, but for those that must read the traffic: [`Relay::replace`],
//! [`Relay::delay_watch`] and [`Relay::stall_watch`].

mod backlog;
mod frame;
mod link;

use std::net::SocketAddr;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::Port;

/// What the relay does now. Every connection follows each change.
#[derive(Clone)]
struct Rules {
    target: SocketAddr,
    /// A connection closes when this count rises.
    cuts: u64,
    /// A connection falls silent for good when this count rises.
    silences: u64,
    faults: Faults,
}

#[derive(Clone, Default)]
struct Faults {
    silent: bool,
    delay: Duration,
    watch_delay: Duration,
    cut_after: Option<usize>,
    replacement: Option<Replacement>,
    banned: Vec<String>,
}

#[derive(Clone)]
struct Replacement {
    from: Vec<u8>,
    to: Vec<u8>,
}

/// A running relay.
pub struct Relay {
    port: Port,
    rules: watch::Sender<Rules>,
    listener: Mutex<Option<JoinHandle<()>>>,
}

impl Relay {
    /// Starts a faultless relay to `target`.
    pub fn to(target: SocketAddr) -> Self {
        let rules = Rules {
            target,
            cuts: 0,
            silences: 0,
            faults: Faults::default(),
        };
        let relay = Self {
            port: Port::reserve(),
            rules: watch::Sender::new(rules),
            listener: Mutex::new(None),
        };
        relay.accept();
        relay
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        self.port.url()
    }

    /// Closes the open connections, with whatever they have not yet delivered. New ones work.
    pub fn cut(&self) {
        self.rules.send_modify(|rules| rules.cuts += 1);
    }

    /// Closes the open connections, and refuses new ones until [`accept`](Self::accept).
    pub async fn refuse(&self) {
        let listener = self.listener.lock().take();
        if let Some(listener) = listener {
            listener.abort();
            // The socket is closed once the task has been dropped.
            let _ = listener.await;
        }
        self.cut();
    }

    /// Takes new connections again.
    pub fn accept(&self) {
        self.listener.lock().get_or_insert_with(|| {
            let socket = std::net::TcpListener::bind(self.address()).expect("bind the relay");
            socket
                .set_nonblocking(true)
                .expect("make the relay's socket non-blocking");
            let socket = TcpListener::from_std(socket).expect("register the relay's socket");
            let rules = self.rules.clone();
            tokio::spawn(async move {
                loop {
                    let (client, _) = socket.accept().await.expect("accept a connection");
                    tokio::spawn(link::relay(client, rules.clone()));
                }
            })
        });
    }

    /// Drops all bytes and closes nothing, on open connections and on new ones until
    /// [`heal`](Self::heal). A connection that has been silenced stays so.
    pub fn silence(&self) {
        self.rules.send_modify(|rules| {
            rules.silences += 1;
            rules.faults.silent = true;
        });
    }

    /// Sends new connections to another address.
    pub fn retarget(&self, target: SocketAddr) {
        self.rules.send_modify(|rules| rules.target = target);
    }

    /// Delivers all that etcd sends this much later.
    pub fn delay(&self, delay: Duration) {
        self.fault(|faults| faults.delay = delay);
    }

    /// Delivers the replies of Watch calls this much later, while other calls flow, even on the
    /// same connection. A Watch is known by its request staying open, so lease keep-alives count.
    pub fn delay_watch(&self, delay: Duration) {
        self.fault(|faults| faults.watch_delay = delay);
    }

    /// Holds the replies of Watch calls until [`heal`](Self::heal) delivers them.
    pub fn stall_watch(&self) {
        self.delay_watch(Duration::from_hours(24));
    }

    /// Cuts once, when this many more bytes have come from etcd over all connections.
    pub fn cut_after(&self, bytes: usize) {
        self.fault(|faults| faults.cut_after = Some(bytes));
    }

    /// Alters the next `from` that etcd sends, once, however reads and frames divide it.
    pub fn replace(&self, from: impl Into<Vec<u8>>, to: impl Into<Vec<u8>>) {
        let (from, to) = (from.into(), to.into());
        assert!(
            !from.is_empty() && from.len() == to.len(),
            "a replacement keeps its length"
        );
        self.fault(|faults| faults.replacement = Some(Replacement { from, to }));
    }

    /// Whether a [`cut_after`](Self::cut_after) or a [`replace`](Self::replace) has yet to strike.
    pub fn is_armed(&self) -> bool {
        let faults = &self.rules.borrow().faults;
        faults.cut_after.is_some() || faults.replacement.is_some()
    }

    /// Closes each connection whose latest request contains `text`.
    pub(crate) fn ban(&self, text: String) {
        self.fault(|faults| faults.banned.push(text));
    }

    /// Ends every fault, and accepts connections.
    pub fn heal(&self) {
        self.fault(|faults| *faults = Faults::default());
        self.accept();
    }

    fn fault(&self, change: impl FnOnce(&mut Faults)) {
        self.rules.send_modify(|rules| change(&mut rules.faults));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some(listener) = self.listener.get_mut() {
            listener.abort();
        }
        self.cut();
    }
}
