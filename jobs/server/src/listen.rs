//! Accepting connections, with or without TLS. A client that stalls at any point is cut off, and
//! a stop lets the requests that have begun get their answers.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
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
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::limits::{CONNECTIONS_MAX, HEAD_BYTES_MAX};

const BACKLOG: u32 = 1024;
/// How long a stop waits for requests under way.
const STOP_GRACE: Duration = Duration::from_secs(10);
/// How long a refused client may go on sending. Closing at once would reset the connection, and
/// the client would never read why it was refused.
const LINGER: Duration = Duration::from_secs(5);

/// A certificate and its key.
#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl Tls {
    /// Reads a chain and its private key, both in PEM.
    pub fn load(certificate: &Path, key: &Path) -> Result<Self, String> {
        let chain = CertificateDer::pem_file_iter(certificate)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain = chain.map_err(|error| format!("{}: {error}", certificate.display()))?;
        // The parser's error can quote a line of the key.
        let key_bytes =
            std::fs::read(key).map_err(|error| format!("{}: {error}", key.display()))?;
        let private = PrivateKeyDer::from_pem_slice(&key_bytes).map_err(|_| {
            format!("{}: it holds no unencrypted private key in PEM", key.display())
        })?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, private));
        let config = config.map_err(|error| {
            let (certificate, key) = (certificate.display(), key.display());
            format!("{certificate} and {key} are not a PEM certificate and its key: {error}")
        })?;
        Ok(Self(Arc::new(config).into()))
    }
}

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

    /// Answers with `router`, in the background. A client may be silent for `client_timeout`.
    pub fn serve(self, router: Router, client_timeout: Duration) -> Server {
        let (stop, stopped) = watch::channel(false);
        let connection = Connection { router, tls: self.tls, client_timeout, stop: stopped };
        runtime().spawn(accept(self.socket, connection));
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

async fn accept(socket: TcpListener, mut connection: Connection) {
    let slots = Arc::new(Semaphore::new(connections_max()));
    loop {
        let next = async { (slots.clone().acquire_owned().await, socket.accept().await) };
        let (slot, accepted) = tokio::select! {
            next = next => next,
            () = stopped(&mut connection.stop) => return,
        };
        match accepted {
            Ok((stream, peer)) => {
                let connection = connection.clone();
                tokio::spawn(async move { (connection.open(stream, peer).await, slot) });
            }
            Err(error) => {
                tracing::warn!(%error, "a connection could not be accepted");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

impl Connection {
    async fn open(mut self, stream: TcpStream, peer: SocketAddr) {
        stream.set_nodelay(true).ok();
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(self.client_timeout));
        let stream = pin!(stream);
        let Some(Tls(acceptor)) = self.tls.take() else {
            return self.serve_requests(stream, peer).await;
        };
        let handshake = tokio::select! {
            handshake = timeout(self.client_timeout, acceptor.accept(stream)) => handshake,
            () = stopped(&mut self.stop) => return,
        };
        match handshake.unwrap_or_else(|late| Err(late.into())) {
            Ok(stream) => self.serve_requests(stream, peer).await,
            Err(error) => tracing::info!(%peer, %error, "a TLS handshake failed"),
        }
    }

    async fn serve_requests(
        self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        peer: SocketAddr,
    ) {
        let Self { router, client_timeout, mut stop, .. } = self;
        let router = TowerToHyperService::new(router);
        let service = service_fn(|mut request| {
            request.extensions_mut().insert(ConnectInfo(peer));
            router.call(request)
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(client_timeout)
            .max_buf_size(HEAD_BYTES_MAX);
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
