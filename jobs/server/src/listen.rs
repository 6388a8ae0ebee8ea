//! Accepting connections, with or without TLS. A client that stalls at any point is cut off, and
//! a stop lets the requests that have begun get their answers.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use logferry_runtime::runtime;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;

use crate::api::Settings;
use crate::connections::{Connections, Slot};
use crate::limits::{CONNECTIONS_MAX, HEAD_BYTES_MAX};
use crate::tls::Tls;

const BACKLOG: u32 = 1024;
/// How long a stop waits for requests under way.
const STOP_GRACE: Duration = Duration::from_secs(10);
/// How long a refused client may go on sending. Closing at once would reset the connection, and
/// the client would never read why it was refused.
const LINGER: Duration = Duration::from_secs(5);

/// A bound address that is not yet answering.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<Tls>,
}

/// A server that is answering, until it is stopped or dropped.
pub struct Server {
    stop: watch::Sender<bool>,
}

#[derive(Clone)]
struct Connection {
    router: Router,
    tls: Option<Tls>,
    client_timeout: Duration,
    stop: watch::Receiver<bool>,
}

impl Listener {
    /// Takes `address`. With port 0 the system picks one.
    pub fn bind(address: SocketAddr, tls: Option<Tls>) -> io::Result<Self> {
        let _runtime = runtime().enter();
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let socket = socket.listen(BACKLOG)?;
        Ok(Self { address: socket.local_addr()?, socket, tls })
    }

    /// The URL that clients use.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Answers with `router`, in the background.
    pub fn serve(self, router: Router, settings: &Settings) -> Server {
        let connections = Connections::new(connections_max(), settings.in_flight_bytes);
        let client_timeout = settings.client_timeout;
        let (stop, stopped) = watch::channel(false);
        let connection = Connection { router, tls: self.tls, client_timeout, stop: stopped };
        runtime().spawn(accept(self.socket, connections, connection));
        Server { stop }
    }
}

impl Server {
    /// Takes no more requests, and waits a while for those that have begun.
    pub fn stop(&self) {
        self.stop.send_replace(true);
        runtime().block_on(async { timeout(STOP_GRACE, self.stop.closed()).await.ok() });
    }
}

/// Half of the files that the process may open, so that clients cannot starve the home.
fn connections_max() -> usize {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return CONNECTIONS_MAX };
    let wanted = soft.max(hard.min(2 * CONNECTIONS_MAX as u64));
    let files = setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).map_or(soft, |()| wanted);
    CONNECTIONS_MAX.min(files as usize / 2)
}

async fn stopped(stop: &mut watch::Receiver<bool>) {
    stop.wait_for(|&is_stopped| is_stopped).await.ok();
}

async fn accept(socket: TcpListener, connections: Arc<Connections>, mut connection: Connection) {
    loop {
        let next = async { io::Result::Ok((socket.accept().await?, connections.admit().await)) };
        let accepted = tokio::select! {
            next = next => next,
            () = stopped(&mut connection.stop) => return,
        };
        match accepted {
            Ok(((stream, peer), slot)) => {
                let connection = connection.clone();
                tokio::spawn(async move {
                    tokio::select! {
                        () = connection.open(stream, peer, &slot) => {}
                        () = slot.evicted() => {}
                    }
                });
            }
            Err(error) => {
                tracing::warn!(%error, "a connection could not be accepted");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

impl Connection {
    async fn open(mut self, stream: TcpStream, peer: SocketAddr, slot: &Arc<Slot>) {
        stream.set_nodelay(true).ok();
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(self.client_timeout));
        let stream = pin!(stream);
        let Some(tls) = self.tls.take() else {
            return self.serve_requests(stream, peer, slot).await;
        };
        let handshake = tokio::select! {
            handshake = timeout(self.client_timeout, tls.acceptor().accept(stream)) => handshake,
            () = stopped(&mut self.stop) => return,
        };
        match handshake.unwrap_or_else(|late| Err(late.into())) {
            Ok(stream) => self.serve_requests(stream, peer, slot).await,
            Err(error) => tracing::info!(%peer, %error, "a TLS handshake failed"),
        }
    }

    async fn serve_requests(
        self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        peer: SocketAddr,
        slot: &Arc<Slot>,
    ) {
        let Self { router, client_timeout, mut stop, .. } = self;
        let router = TowerToHyperService::new(router);
        let service = service_fn(|mut request| {
            request.extensions_mut().insert(ConnectInfo(peer));
            request.extensions_mut().insert(slot.clone());
            router.call(request)
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(client_timeout)
            .max_buf_size(HEAD_BYTES_MAX);
        // Otherwise a reply may be copied to a buffer, where the budget no longer counts it.
        http.writev(true);
        let ended = {
            let mut requests = pin!(http.serve_connection(TokioIo::new(&mut stream), service));
            tokio::select! {
                ended = requests.as_mut() => ended,
                () = stopped(&mut stop) => {
                    requests.as_mut().graceful_shutdown();
                    requests.await
                }
            }
        };
        drop(stop);
        if !ended.is_err_and(|error| error.is_timeout()) {
            stream.shutdown().await.ok();
            timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await.ok();
        }
    }
}
