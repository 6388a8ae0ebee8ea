//! Listening and dialing. Each connection has a task of its own, so none can delay another, and
//! only one that has passed the handshake is handed on.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::error::ClusterError;
use crate::handshake::{self, HandshakeError, Hello, Incarnation, LinkId, Purpose};
use crate::links::Event;
use crate::topology::Topology;

const RETRY: Duration = Duration::from_millis(25);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long this process's predecessor may take to give up the port.
const PORT_WAIT: Duration = Duration::from_secs(2);
/// Unfinished handshakes beyond one for each peer. Past it the oldest is dropped.
const PENDING_HANDSHAKES_MAX: usize = 128;
/// Keeps a firewall from forgetting a data connection while the cluster is idle.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// This process's end of all its connections.
pub(crate) struct Endpoint {
    pub topology: Topology,
    pub incarnation: Incarnation,
    pub running: AtomicBool,
    pub events: UnboundedSender<Event>,
}

impl Endpoint {
    pub fn report(&self, event: Event) {
        // Nothing receives events once the run is over.
        let _ = self.events.send(event);
    }

    fn hello(&self, expects: usize, link: LinkId, purpose: Purpose) -> Hello {
        Hello {
            process: self.topology.process,
            expects,
            incarnation: self.incarnation,
            link,
            purpose,
            running: self.running.load(Ordering::Relaxed),
            terms: self.topology.terms(),
        }
    }

    /// Takes this process's address. In a new container its name may take a while to resolve.
    pub async fn bind(&self, deadline: Instant) -> Result<TcpListener, ClusterError> {
        let address = &self.topology.addresses[self.topology.process];
        let port_deadline = deadline.min(Instant::now() + PORT_WAIT);
        loop {
            let (error, deadline) = match lookup_host(address).await {
                Ok(resolved) => match bind_first(resolved).await {
                    Ok(listener) => return Ok(listener),
                    Err(error) => (error, port_deadline),
                },
                Err(error) => (error, deadline),
            };
            if Instant::now() >= deadline {
                let process = self.topology.process;
                let action = format!("listen on {address}, the address of process {process}");
                return Err(ClusterError::system(action)(error));
            }
            sleep(RETRY).await;
        }
    }

    pub async fn listen(self: Arc<Self>, listener: TcpListener) {
        let mut pending = VecDeque::<JoinHandle<()>>::new();
        loop {
            let Ok((stream, from)) = listener.accept().await else {
                sleep(RETRY).await;
                continue;
            };
            pending.retain(|task| !task.is_finished());
            if pending.len() >= PENDING_HANDSHAKES_MAX + self.topology.processes()
                && let Some(oldest) = pending.pop_front()
            {
                oldest.abort();
            }
            pending.push_back(tokio::spawn(Arc::clone(&self).answer(stream, from.ip())));
        }
    }

    async fn answer(self: Arc<Self>, mut stream: TcpStream, from: IpAddr) {
        let topology = &self.topology;
        let handshake = async {
            set_socket_options(&stream)?;
            let reply = |hello: &Hello| self.hello(hello.process, hello.link, hello.purpose);
            handshake::answer(&mut stream, topology.key(), reply).await
        };
        match timeout(HANDSHAKE_TIMEOUT, handshake).await {
            Ok(Ok(hello)) => match hello.check(topology) {
                Err(error) => self.report(Event::Incompatible(error)),
                // A dialer that wanted another process learns so from the reply.
                Ok(()) if hello.expects != topology.process => {}
                Ok(()) => self.report(Event::Connected(hello, stream)),
            },
            Ok(Err(HandshakeError::WrongSecret)) => self.report(Event::Refused(from)),
            Ok(Err(HandshakeError::Broken(_))) | Err(_) => {}
        }
    }

    /// Tries until there is a link to `peer`, or it is clear that there cannot be one.
    pub async fn dial(self: Arc<Self>, peer: usize, again: bool) {
        if again {
            sleep(RETRY).await;
        }
        loop {
            match self.link(peer).await {
                Ok(()) => return,
                Err(DialError::Permanent(error)) => return self.report(Event::Incompatible(error)),
                Err(DialError::Transient(why)) => self.report(Event::Unreachable { peer, why }),
            }
            sleep(RETRY).await;
        }
    }

    async fn link(&self, peer: usize) -> Result<(), DialError> {
        let link = LinkId(handshake::random()?);
        let control = self.open(peer, link, Purpose::Control).await?;
        let data = self.open(peer, link, Purpose::Data).await?;
        self.report(control);
        self.report(data);
        Ok(())
    }

    async fn open(&self, peer: usize, link: LinkId, purpose: Purpose) -> Result<Event, DialError> {
        let topology = &self.topology;
        let address = &topology.addresses[peer];
        let mut stream = connect(address).await?;
        set_socket_options(&stream)?;
        let hello = self.hello(peer, link, purpose);
        let handshake = handshake::open(&mut stream, topology.key(), &hello);
        let reply = match timeout(HANDSHAKE_TIMEOUT, handshake).await {
            Ok(Ok(reply)) => reply,
            Ok(Err(HandshakeError::WrongSecret)) => {
                let peer = topology.name(peer);
                return Err(DialError::Permanent(ClusterError::WrongSecret { peer }));
            }
            Ok(Err(HandshakeError::Broken(error))) => return Err(error.into()),
            Err(_) => {
                return Err(DialError::Transient("it takes connections but is silent".into()));
            }
        };
        if reply.running {
            return Err(DialError::Transient("it is still running in an earlier cluster".into()));
        }
        if reply.process != peer {
            return Err(DialError::Permanent(ClusterError::Mismatch(format!(
                "process {} answers at {address}, where this process expects process {peer}; \
                 give every process the same host file",
                reply.process
            ))));
        }
        reply.check(topology).map_err(DialError::Permanent)?;
        Ok(Event::Connected(reply, stream))
    }
}

enum DialError {
    Transient(String),
    Permanent(ClusterError),
}

impl From<io::Error> for DialError {
    fn from(error: io::Error) -> Self {
        Self::Transient(match error.kind() {
            ErrorKind::UnexpectedEof => "it closed the connection".into(),
            _ => error.to_string(),
        })
    }
}

/// Binds the first address that this host has. A port in use is not passed over, or a second
/// process with the same index would settle on `localhost`'s other address.
async fn bind_first(
    addresses: impl Iterator<Item = std::net::SocketAddr>,
) -> io::Result<TcpListener> {
    let mut last = io::Error::from(ErrorKind::AddrNotAvailable);
    for address in addresses {
        match TcpListener::bind(address).await {
            Err(error) if error.kind() != ErrorKind::AddrInUse => last = error,
            settled => return settled,
        }
    }
    Err(last)
}

/// Gives each of a name's addresses its own time, so that a dead one does not hide the rest.
async fn connect(address: &str) -> io::Result<TcpStream> {
    let mut last = io::Error::from(ErrorKind::AddrNotAvailable);
    for address in lookup_host(address).await? {
        match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(error)) => last = error,
            Err(_) => last = ErrorKind::TimedOut.into(),
        }
    }
    Err(last)
}

fn set_socket_options(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    SockRef::from(stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))
}
