//! The messages on control connections, and a sender that any thread can use.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::topology::Topology;

const FRAME_BYTES_MAX: u32 = 16 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Heartbeat,
    /// The sender has all its links, to the processes of this generation.
    Ready([u8; 32]),
    /// The closures of all the sender's workers have returned.
    Returned,
    /// The sender has received `Returned` from everyone, and is closing.
    Finished,
    /// The sender is stopping, because it or another process was lost.
    GaveUp(Loss),
}

/// Which process the cluster lost, and how.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Loss {
    pub process: usize,
    pub cause: LossCause,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum LossCause {
    Died,
    Silent,
    Stopped,
    Failed(String),
}

impl Loss {
    pub fn describe(&self, topology: &Topology) -> String {
        let (process, silence) = (self.process, topology.silence);
        let what = match &self.cause {
            LossCause::Died | LossCause::Silent if process == topology.process => {
                return format!(
                    "this process ({process}) was frozen or cut off for too long, \
                     and the cluster has given up on it"
                );
            }
            LossCause::Died => "died or lost its connection".to_owned(),
            LossCause::Silent => format!("is frozen or cut off: no heartbeat for {silence:?}"),
            LossCause::Stopped => "was stopped".to_owned(),
            LossCause::Failed(why) => return format!("{} failed: {why}", topology.name(process)),
        };
        match topology.addresses.get(process) {
            Some(address) => format!("process {process} {what} (its address is {address})"),
            None => format!("process {process} {what}"),
        }
    }
}

pub(crate) fn frame(value: &impl Serialize) -> Vec<u8> {
    let json = serde_json::to_vec(value).expect("messages hold only numbers and text");
    [&(json.len() as u32).to_be_bytes(), json.as_slice()].concat()
}

pub(crate) async fn read_frame<T: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
) -> io::Result<T> {
    let length = stream.read_u32().await?;
    if length > FRAME_BYTES_MAX {
        return Err(io::Error::other("it sent a message of more than 16 MiB"));
    }
    let mut json = vec![0; length as usize];
    stream.read_exact(&mut json).await?;
    Ok(serde_json::from_slice(&json)?)
}

/// Every sender in this process, for signal handlers and the panic hook.
static SENDERS: Mutex<Vec<Weak<ControlSender>>> = Mutex::new(Vec::new());

/// The writing side of the control connections. It never blocks, and sends one final message.
pub(crate) struct ControlSender {
    process: usize,
    /// `None` after the final message.
    peers: Mutex<Option<BTreeMap<usize, TcpStream>>>,
}

impl ControlSender {
    pub fn new(process: usize) -> Arc<Self> {
        let control = Arc::new(Self { process, peers: Mutex::new(Some(BTreeMap::new())) });
        let mut senders = lock(&SENDERS);
        senders.retain(|control| control.strong_count() > 0);
        senders.push(Arc::downgrade(&control));
        control
    }

    pub fn all() -> Vec<Arc<Self>> {
        lock(&SENDERS).iter().filter_map(Weak::upgrade).collect()
    }

    /// `stream` must be non-blocking.
    pub fn add(&self, peer: usize, stream: TcpStream) {
        if let Some(peers) = lock(&self.peers).as_mut() {
            peers.insert(peer, stream);
        }
    }

    pub fn remove(&self, peer: usize) {
        if let Some(peers) = lock(&self.peers).as_mut() {
            peers.remove(&peer);
        }
    }

    pub fn broadcast(&self, message: &Message) {
        if let Some(peers) = lock(&self.peers).as_ref() {
            send(peers, message);
        }
    }

    /// Sends the final message. False if one was sent before, for another reason.
    pub fn broadcast_final(&self, message: &Message) -> bool {
        // The lock is held while sending, so that no other thread exits in the middle.
        let mut peers = lock(&self.peers);
        peers.take().map(|peers| send(&peers, message)).is_some()
    }

    /// Sends the final message that this process itself is lost.
    pub fn report_own_loss(&self, cause: LossCause) -> bool {
        self.broadcast_final(&Message::GaveUp(Loss { process: self.process, cause }))
    }
}

fn send(peers: &BTreeMap<usize, TcpStream>, message: &Message) {
    let frame = frame(message);
    for mut stream in peers.values() {
        // A broken or clogged connection shows on the reading side.
        let _ = stream.write_all(&frame);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
