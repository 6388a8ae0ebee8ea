//! The opening of a connection: both ends prove the secret without sending it, and only then say
//! who they are. The crate's documentation has the steps.

use std::io;

use hmac::{Hmac, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::control::{frame, read_frame};
use crate::error::ClusterError;
use crate::topology::Topology;

pub(crate) const GREETING: &[u8; 16] = b"logferry link 1\n";
const DIALER: &[u8] = b"dialer";
const LISTENER: &[u8] = b"listener";
const REFUSED: u8 = 0;
const ACCEPTED: u8 = 1;
/// Values longer than this are named in a mismatch, but not shown.
const SHOWN_BYTES_MAX: usize = 200;

type Nonce = [u8; 32];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    Control,
    Data,
}

/// Chosen by the dialer. It pairs a link's two connections, and tells it from earlier links.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct LinkId(pub [u8; 16]);

/// One start of one process.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Incarnation(pub [u8; 16]);

#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub process: usize,
    /// The index that the sender takes the other end to have.
    pub expects: usize,
    pub incarnation: Incarnation,
    pub link: LinkId,
    pub purpose: Purpose,
    /// The sender's generation has started, so it takes no new link.
    pub running: bool,
    pub terms: Vec<(String, String)>,
}

pub(crate) enum HandshakeError {
    WrongSecret,
    Broken(io::Error),
}

impl From<io::Error> for HandshakeError {
    fn from(error: io::Error) -> Self {
        Self::Broken(error)
    }
}

pub(crate) fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes)
}

/// The dialer's side. Gives the listener's hello.
pub(crate) async fn open(
    stream: &mut TcpStream,
    key: &[u8],
    hello: &Hello,
) -> Result<Hello, HandshakeError> {
    let nonces = [greet(stream).await?, read_greeting(stream).await?];
    stream.write_all(&proof(key, DIALER, &nonces).finalize().into_bytes()).await?;
    let status = stream.read_u8().await?;
    if status != ACCEPTED || !is_proven(stream, proof(key, LISTENER, &nonces)).await? {
        return Err(HandshakeError::WrongSecret);
    }
    stream.write_all(&frame(hello)).await?;
    Ok(read_frame(stream).await?)
}

/// The listener's side. Gives the dialer's hello, having sent the reply to it.
pub(crate) async fn answer(
    stream: &mut TcpStream,
    key: &[u8],
    reply: impl FnOnce(&Hello) -> Hello,
) -> Result<Hello, HandshakeError> {
    let nonces = [read_greeting(stream).await?, greet(stream).await?];
    if !is_proven(stream, proof(key, DIALER, &nonces)).await? {
        stream.write_u8(REFUSED).await?;
        return Err(HandshakeError::WrongSecret);
    }
    stream.write_u8(ACCEPTED).await?;
    stream.write_all(&proof(key, LISTENER, &nonces).finalize().into_bytes()).await?;
    let hello = read_frame(stream).await?;
    stream.write_all(&frame(&reply(&hello))).await?;
    Ok(hello)
}

async fn greet(stream: &mut TcpStream) -> io::Result<Nonce> {
    let nonce: Nonce = random()?;
    stream.write_all(&[GREETING.as_slice(), &nonce].concat()).await?;
    Ok(nonce)
}

async fn read_greeting(stream: &mut TcpStream) -> io::Result<Nonce> {
    let (mut greeting, mut nonce) = ([0; GREETING.len()], Nonce::default());
    stream.read_exact(&mut greeting).await?;
    if &greeting != GREETING {
        return Err(io::Error::other("another program answers there"));
    }
    stream.read_exact(&mut nonce).await?;
    Ok(nonce)
}

/// The role keeps one side's proof from being played back as the other's.
fn proof(key: &[u8], role: &[u8], nonces: &[Nonce; 2]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key)
        .expect("HMAC takes a key of any length")
        .chain_update(GREETING)
        .chain_update(role)
        .chain_update(nonces.as_flattened())
}

async fn is_proven(stream: &mut TcpStream, expected: Hmac<Sha256>) -> io::Result<bool> {
    let mut given = [0; 32];
    stream.read_exact(&mut given).await?;
    Ok(expected.verify_slice(&given).is_ok())
}

impl Hello {
    /// Checks that the sender belongs in this process's cluster.
    pub fn check(&self, topology: &Topology) -> Result<(), ClusterError> {
        let differences = differences(&topology.terms(), &self.terms);
        if differences.is_empty() {
            return Ok(());
        }
        Err(ClusterError::Mismatch(format!(
            "{} and this process disagree on {}; start every process alike",
            topology.name(self.process),
            differences.join(" and on ")
        )))
    }
}

fn differences(ours: &[(String, String)], theirs: &[(String, String)]) -> Vec<String> {
    // A name may repeat, as for one entry per job.
    fn values<'a>(terms: &'a [(String, String)], name: &str) -> Vec<&'a str> {
        terms.iter().filter(|term| term.0 == name).map(|term| term.1.as_str()).collect()
    }
    let show = |values: &[&str]| match values {
        [] => "nothing".to_owned(),
        _ => format!("{:?}", values.join(", ")),
    };
    if ours == theirs {
        return Vec::new();
    }
    let mut names: Vec<&str> = ours.iter().chain(theirs).map(|term| term.0.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    let differing = names.into_iter().filter_map(|name| {
        let (here, there) = (values(ours, name), values(theirs, name));
        (here != there).then(|| match (show(&here), show(&there)) {
            (here, there) if here.len().max(there.len()) > SHOWN_BYTES_MAX => name.to_owned(),
            (here, there) => format!("{name} ({there} there, {here} here)"),
        })
    });
    differing.collect()
}
