//! Starts timely's workers, in one process or in many, and supervises local processes.
//!
//! Only processes that know the secret and agree on their settings ever exchange data. When one
//! of them dies or freezes, each of the others is told which in one line, and none hangs.
//!
//! # Protocol
//!
//! Every process listens on its own address for as long as it runs, and dials each process with a
//! lower index. A *link* between two processes is two TCP connections: *control* for this
//! protocol, and *data* for timely. Nothing is encrypted.
//!
//! **Handshake**, on each connection. A connection that deviates or stalls is dropped without a message.
//!
//! | From | Sends |
//! |---|---|
//! | dialer | a 16-byte greeting with the protocol's version, and a 32-byte nonce |
//! | listener | the greeting, and its own nonce |
//! | dialer | HMAC-SHA256 under the secret of its role and both nonces |
//! | listener | 1 and the same for its role, or 0 for a wrong proof: an outsider learns nothing |
//! | dialer, then listener | a hello: index, the index it expects, incarnation, link id, terms |
//!
//! The *terms* are the worker count, the process count and [`Topology::agreement`]. If they
//! differ, both ends stop and name the term. A wrong secret stops the dialer, which has reached an
//! address that it was given; the listener, which anybody can reach, warns and waits on. Hellos and
//! control messages are JSON after a big-endian 32-bit length.
//!
//! **Generation.** A process draws a random *incarnation* when it starts. Once it has all its
//! links it announces the digest of everyone's incarnations, and it starts its workers when every
//! peer has announced the same. Until then a broken link is made again, so processes can start and
//! restart in any order. From then on it takes no new link: a newcomer keeps dialing until the old
//! generation has gone.
//!
//! **Heartbeat.** A thread that does nothing else sends a beat on each control connection ten
//! times per [`Topology::silence`]. It counts a peer's silence in its own beats, so its own pause
//! never counts against a peer; if that pause lasted the whole limit, it stops and says so. A
//! process that stops tells the rest who was at fault and how, so that all name the same one.
//!
//! **Ending.** A process announces when all its workers' closures have returned, and keeps
//! stepping their dataflows, since a peer may still need them. When every process has announced
//! it, the dataflows are dropped, complete or not, and a closed connection is no longer a fault.
//!
//! **Supervision.** A supervised process has a socket to its supervisor as standard input. It
//! writes there why it is about to end, which an exit code of 1 does not tell, and stops when the
//! other end closes.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod control;
mod data;
mod error;
mod execute;
mod exit_reason;
mod handshake;
mod hosts;
mod links;
mod sockets;
mod startup;
mod supervise;
mod supervised;
#[cfg(test)]
mod tests;
mod topology;
mod watch;

pub use error::ClusterError;
pub use execute::execute;
pub use exit_reason::{announce_stop, exit_on_panic};
pub use hosts::addresses;
pub use supervise::supervise;
pub use topology::{SECRET_VARIABLE, Topology};
