//! Where this process stands in its cluster, checked before any socket is opened.

use std::net::SocketAddr;
use std::time::Duration;

use crate::error::ClusterError;

/// The environment variable that holds the cluster's shared secret.
pub const SECRET_VARIABLE: &str = "LOGFERRY_CLUSTER_SECRET";

/// The most processes in a cluster, and the most workers in a process.
const COUNT_MAX: usize = 1024;

/// The shape of a cluster and this process's place in it. Not `Debug`: it holds the secret.
#[derive(Clone)]
pub struct Topology {
    /// Worker threads in each process.
    pub workers: usize,
    /// This process's index.
    pub process: usize,
    /// `host:port` of each process; empty for one process.
    pub addresses: Vec<String>,
    /// What processes prove to each other. Required unless every address is loopback.
    pub secret: Option<String>,
    /// Named values that must be equal in every process.
    pub agreement: Vec<(String, String)>,
    /// How long to wait for the other processes to appear.
    pub startup: Duration,
    /// How long a peer may be quiet before it counts as frozen.
    pub silence: Duration,
}

impl Topology {
    /// One process with no peers.
    pub fn alone(workers: usize) -> Self {
        let (addresses, secret, agreement, startup, silence) = Default::default();
        Self { workers, process: 0, addresses, secret, agreement, startup, silence }
    }

    pub(crate) fn processes(&self) -> usize {
        self.addresses.len().max(1)
    }

    pub(crate) fn peers(&self) -> impl Iterator<Item = usize> + use<> {
        let this = self.process;
        (0..self.processes()).filter(move |&process| process != this)
    }

    /// How messages refer to a process.
    pub(crate) fn name(&self, process: usize) -> String {
        match self.addresses.get(process) {
            Some(address) => format!("process {process} ({address})"),
            None => format!("process {process}"),
        }
    }

    pub(crate) fn key(&self) -> &[u8] {
        self.secret.as_deref().unwrap_or_default().as_bytes()
    }

    /// Everything that must be equal in every process.
    pub(crate) fn terms(&self) -> Vec<(String, String)> {
        [("--processes", self.processes()), ("--workers", self.workers)]
            .into_iter()
            .map(|(flag, count)| (flag.to_owned(), count.to_string()))
            .chain(self.agreement.iter().cloned())
            .collect()
    }

    pub(crate) fn check(&self) -> Result<(), ClusterError> {
        let processes = self.processes();
        check_count("--workers", self.workers)?;
        check_count("--processes", processes)?;
        if self.process >= processes {
            return Err(ClusterError::Usage(format!(
                "--process {} must be less than --processes, which is {processes}; the first is 0",
                self.process
            )));
        }
        match self.addresses.iter().find(|address| !is_loopback(address)) {
            Some(address) if processes > 1 && self.key().is_empty() => {
                Err(ClusterError::Usage(format!(
                    "{address} is not a loopback address, so the cluster needs a secret; \
                     set {SECRET_VARIABLE} to the same long random text for every process"
                )))
            }
            _ => Ok(()),
        }
    }
}

pub(crate) fn check_count(flag: &str, count: usize) -> Result<(), ClusterError> {
    if (1..=COUNT_MAX).contains(&count) {
        return Ok(());
    }
    Err(ClusterError::Usage(format!("{flag} must be from 1 to {COUNT_MAX}, not {count}")))
}

/// Judged as written: what another name resolves to can differ by host and by the minute.
fn is_loopback(address: &str) -> bool {
    match address.parse::<SocketAddr>() {
        Ok(address) => address.ip().is_loopback(),
        Err(_) => {
            address.rsplit_once(':').is_some_and(|(host, _)| host.eq_ignore_ascii_case("localhost"))
        }
    }
}
