//! Forming a generation: ends when every process has a link to the same start of every other, or
//! at the deadline with the names of those that are missing.

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout_at};

use crate::control::{LossCause, Message};
use crate::error::ClusterError;
use crate::handshake::{Hello, Purpose};
use crate::links::{Event, Links};

/// The most processes that the deadline's message names.
const NAMED_MAX: usize = 5;

/// Gives each process's data connection, by index, with `None` for this process.
pub(crate) async fn form(links: &mut Links) -> Result<Vec<Option<TcpStream>>, ClusterError> {
    let endpoint = Arc::clone(&links.endpoint);
    let topology = &endpoint.topology;
    let deadline = Instant::now() + topology.startup;
    let listener = endpoint.bind(deadline).await?;
    let listening = listener.local_addr().map_err(ClusterError::system("listen"))?;
    tokio::spawn(Arc::clone(&endpoint).listen(listener));
    for peer in 0..topology.process {
        tokio::spawn(Arc::clone(&endpoint).dial(peer, false));
    }

    let mut startup = Startup { links, announced: None, last_errors: BTreeMap::new() };
    while !startup.is_formed() {
        match timeout_at(deadline, startup.links.next()).await {
            Ok(event) => startup.handle(event)?,
            Err(_) => return Err(ClusterError::Startup(startup.describe_missing(listening))),
        }
    }
    endpoint.running.store(true, Ordering::Relaxed);
    let data = |process| links.peers.get_mut(&process)?.data.take();
    Ok((0..topology.processes()).map(data).collect())
}

struct Startup<'a> {
    links: &'a mut Links,
    /// The generation of the present links, if they are complete.
    announced: Option<[u8; 32]>,
    /// What last went wrong with each peer.
    last_errors: BTreeMap<usize, String>,
}

impl Startup<'_> {
    fn is_formed(&self) -> bool {
        self.announced.is_some()
            && self.links.peers.values().all(|link| link.generation == self.announced)
    }

    fn is_linked(&self, peer: usize) -> bool {
        self.links.peers.get(&peer).is_some_and(|link| link.data.is_some())
    }

    fn handle(&mut self, event: Event) -> Result<(), ClusterError> {
        match event {
            Event::Connected(hello, stream) => {
                self.connect(&hello, stream).map_err(ClusterError::system("keep a connection"))?;
            }
            Event::Incompatible(error) => return Err(error),
            Event::Unreachable { peer, why } => {
                self.last_errors.insert(peer, why);
            }
            Event::Received { peer, message: None, .. } => self.unlink(peer, "it came and went"),
            Event::Received { peer, message: Some(Message::GaveUp(loss)), .. } => {
                match loss.cause {
                    LossCause::Failed(why) => {
                        self.unlink(peer, &format!("it stopped, saying: {why}"))
                    }
                    _ => self.unlink(peer, "it came and went"),
                }
            }
            Event::Heartbeat => {
                while let Some(peer) = self.links.silent() {
                    self.unlink(peer, "it connected and fell silent");
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn connect(&mut self, hello: &Hello, stream: tokio::net::TcpStream) -> io::Result<()> {
        let endpoint = Arc::clone(&self.links.endpoint);
        if !endpoint.topology.peers().any(|peer| peer == hello.process) {
            return Ok(());
        }
        if hello.purpose == Purpose::Control {
            self.announced = None;
            return self.links.insert(hello, stream);
        }
        match self.links.peers.get_mut(&hello.process) {
            Some(link) if link.id == hello.link => link.data = Some(stream.into_std()?),
            _ => return Ok(()),
        }
        if endpoint.topology.peers().all(|peer| self.is_linked(peer)) {
            let mut digest = Sha256::new();
            for process in 0..endpoint.topology.processes() {
                let link = self.links.peers.get(&process);
                digest.update(link.map_or(endpoint.incarnation, |link| link.incarnation).0);
            }
            let generation = digest.finalize().into();
            self.announced = Some(generation);
            self.links.control.broadcast(&Message::Ready(generation));
        }
        Ok(())
    }

    fn unlink(&mut self, peer: usize, why: &str) {
        self.announced = None;
        self.links.remove(peer);
        self.last_errors.insert(peer, why.to_owned());
        if peer < self.links.endpoint.topology.process {
            tokio::spawn(Arc::clone(&self.links.endpoint).dial(peer, true));
        }
    }

    fn describe_missing(&self, listening: SocketAddr) -> String {
        let topology = &self.links.endpoint.topology;
        let is_missing = |peer: &usize| match self.announced {
            Some(_) => self.links.peers[peer].generation != self.announced,
            None => !self.is_linked(*peer),
        };
        let describe = |peer: usize| {
            let why = match self.last_errors.get(&peer) {
                _ if self.is_linked(peer) => "it is not connected to all the others".to_owned(),
                Some(why) => why.clone(),
                None if peer < topology.process => "it does not answer".to_owned(),
                None => format!("it has not connected to {listening}"),
            };
            format!("{}: {why}", topology.name(peer))
        };
        let missing: Vec<usize> = topology.peers().filter(is_missing).collect();
        let mut parts: Vec<String> =
            missing.iter().copied().take(NAMED_MAX).map(describe).collect();
        if missing.len() > NAMED_MAX {
            parts.push(format!("and {} more", missing.len() - NAMED_MAX));
        }
        if let Some(host) = self.links.refused.iter().min() {
            parts.push(format!("a process at {host} was refused for a different cluster secret"));
        }
        format!("gave up after {:?} waiting for {}", topology.startup, parts.join("; "))
    }
}
