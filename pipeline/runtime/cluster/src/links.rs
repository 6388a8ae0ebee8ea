//! The links to the other processes and their heartbeat, as one stream of events for start-up and
//! then for the watch.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use crate::control::{ControlSender, Message, read_frame};
use crate::error::{ClusterError, warn};
use crate::handshake::{Hello, Incarnation, LinkId};
use crate::sockets::Endpoint;
use crate::topology::SECRET_VARIABLE;

const HEARTBEATS_PER_SILENCE: u32 = 10;
/// Refusals are reported once a host, and for this many hosts, so that they cannot fill a log.
const REFUSED_HOSTS_MAX: usize = 64;

pub(crate) enum Event {
    /// A connection passed its handshake.
    Connected(Hello, TcpStream),
    /// A peer can never be linked.
    Incompatible(ClusterError),
    /// A dial failed and will be repeated.
    Unreachable { peer: usize, why: String },
    /// Somebody dialed this process with a wrong secret.
    Refused(IpAddr),
    /// A control message, or `None` when the connection has ended.
    Received { peer: usize, link: LinkId, message: Option<Message> },
    /// A data connection has ended.
    DataEnded { peer: usize },
    /// The closures of all this process's workers have returned.
    Returned,
    /// This process has sent a beat.
    Heartbeat,
}

pub(crate) struct Link {
    pub id: LinkId,
    pub incarnation: Incarnation,
    pub data: Option<std::net::TcpStream>,
    /// The generation that the peer last announced.
    pub generation: Option<[u8; 32]>,
    pub returned: bool,
    /// Beats sent since the peer was last heard.
    unanswered: u32,
    reader: JoinHandle<()>,
}

pub(crate) struct Links {
    pub endpoint: Arc<Endpoint>,
    pub control: Arc<ControlSender>,
    pub peers: BTreeMap<usize, Link>,
    pub refused: HashSet<IpAddr>,
    /// How long this process had gone without beating when the latest event came.
    pub pause: Duration,
    events: UnboundedReceiver<Event>,
    last_heartbeat: Instant,
}

impl Links {
    pub fn new(
        endpoint: Arc<Endpoint>,
        control: Arc<ControlSender>,
        events: UnboundedReceiver<Event>,
    ) -> Self {
        Self {
            endpoint,
            control,
            peers: BTreeMap::new(),
            refused: HashSet::new(),
            pause: Duration::ZERO,
            events,
            last_heartbeat: Instant::now(),
        }
    }

    /// Makes `stream` the control connection of a new link, in place of any to the same peer.
    pub fn insert(&mut self, hello: &Hello, stream: TcpStream) -> io::Result<()> {
        let (peer, link) = (hello.process, hello.link);
        self.remove(peer);
        let writing = stream.into_std()?;
        let mut reading = BufReader::new(TcpStream::from_std(writing.try_clone()?)?);
        self.control.add(peer, writing);
        let endpoint = Arc::clone(&self.endpoint);
        let reader = tokio::spawn(async move {
            while let Ok(message) = read_frame(&mut reading).await {
                endpoint.report(Event::Received { peer, link, message: Some(message) });
            }
            endpoint.report(Event::Received { peer, link, message: None });
        });
        let link = Link {
            id: link,
            incarnation: hello.incarnation,
            data: None,
            generation: None,
            returned: false,
            unanswered: 0,
            reader,
        };
        self.peers.insert(peer, link);
        Ok(())
    }

    pub fn remove(&mut self, peer: usize) {
        self.control.remove(peer);
        if let Some(link) = self.peers.remove(&peer) {
            link.reader.abort();
        }
    }

    /// A peer that has been quiet for too long.
    pub fn silent(&self) -> Option<usize> {
        let mut peers = self.peers.iter();
        peers.find(|(_, link)| link.unanswered > HEARTBEATS_PER_SILENCE).map(|(&peer, _)| peer)
    }

    /// The next event, once what it says of a link is recorded. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Event {
        loop {
            let beat =
                self.last_heartbeat + self.endpoint.topology.silence / HEARTBEATS_PER_SILENCE;
            let event = tokio::select! {
                biased;
                () = sleep_until(beat) => Event::Heartbeat,
                Some(event) = self.events.recv() => event,
            };
            self.pause = self.last_heartbeat.elapsed();
            match &event {
                Event::Heartbeat => {
                    self.last_heartbeat = Instant::now();
                    self.control.broadcast(&Message::Heartbeat);
                    self.peers.values_mut().for_each(|link| link.unanswered += 1);
                }
                Event::Received { peer, link, message } => {
                    let current = self.peers.get_mut(peer).filter(|current| current.id == *link);
                    let Some(link) = current else { continue };
                    link.unanswered = 0;
                    match message {
                        Some(Message::Ready(generation)) => link.generation = Some(*generation),
                        Some(Message::Returned) => link.returned = true,
                        _ => {}
                    }
                }
                Event::Refused(host) => self.warn_of_refusal(*host),
                _ => {}
            }
            return event;
        }
    }

    fn warn_of_refusal(&mut self, host: IpAddr) {
        if self.refused.len() < REFUSED_HOSTS_MAX && self.refused.insert(host) {
            warn(&format!(
                "refused a process at {host}: it has a different cluster secret ({SECRET_VARIABLE})"
            ));
        }
    }
}
