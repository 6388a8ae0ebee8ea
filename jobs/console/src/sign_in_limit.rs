//! The rate limit on failed sign-ins: a burst of ten, and then one every six seconds.
//!
//! Failures are counted for each pair of a client address and a key. So guessing one key's secret
//! does not lock out other keys behind the same proxy, or that key at other addresses.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const BURST: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(6);
/// Past this, new addresses share one count for each key.
const CLIENTS_MAX: usize = 10_000;

/// A network, and the id of a key. Keys that do not exist share the empty id.
type Client = (Option<IpAddr>, String);

/// For each client, the time at which all its failures will have been forgiven.
#[derive(Default)]
pub(crate) struct SignInLimit(Mutex<HashMap<Client, Instant>>);

impl SignInLimit {
    /// Records an attempt. If the client has failed too often, this gives the time that it must
    /// wait, and the attempt is to be refused even if its secret was right.
    pub fn record(
        &self,
        address: Option<IpAddr>,
        key_id: &str,
        failed: bool,
        now: Instant,
    ) -> Option<Duration> {
        let mut clients = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        clients.retain(|_, forgiven| now < *forgiven);
        let mut client = (address.map(network), key_id.to_owned());
        if clients.len() >= CLIENTS_MAX && !clients.contains_key(&client) {
            client.0 = None;
        }
        let forgiven = clients.get(&client).copied().unwrap_or(now);
        let wait = (forgiven - now).saturating_sub((BURST - 1) * INTERVAL);
        if failed && wait.is_zero() {
            clients.insert(client, forgiven + INTERVAL);
        }
        Some(wait).filter(|wait| !wait.is_zero())
    }
}

/// One IPv6 host usually has a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_hold_back_only_their_own_key_and_network_for_a_while() {
        let (limit, start) = (SignInLimit::default(), tokio::time::Instant::now().into_std());
        let record = |address: &str, key, failed, seconds| {
            limit.record(address.parse().ok(), key, failed, start + Duration::from_secs(seconds))
        };
        (0..BURST).for_each(|_| assert_eq!(record("fd00::1", "a", true, 0), None));
        assert_eq!(record("fd00::2", "a", false, 1), Some(Duration::from_secs(5)));
        assert_eq!(record("fd00::1", "b", true, 1), None);
        assert_eq!(record("fd01::1", "a", true, 1), None);
        assert_eq!(record("fd00::1", "a", true, 6), None);
        assert_eq!(record("fd00::1", "a", true, 6), Some(INTERVAL));
    }
}
