//! Sharing shards among a group's consumers. A shard goes to a new consumer only once the old one
//! has stopped listing it, or has timed out.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use logferry_record::{ShardId, Timestamp};

use crate::error::ApiError;

const CONSUMERS_MAX: usize = 1024;

/// Each consumer holds a clone of its key's, so the reference count is that key's consumers.
pub(super) type KeyCount = Arc<()>;

/// One heartbeat, and the group as it stands.
pub(super) struct Heartbeat<'a> {
    pub consumer: &'a str,
    /// What the consumer says it holds.
    pub holds: BTreeSet<ShardId>,
    /// What there is to consume.
    pub open: BTreeSet<ShardId>,
    pub now: Timestamp,
    pub timeout: Duration,
    /// The server is too new to have heard from every consumer, so any shard may be in use.
    pub is_recovering: bool,
    /// Counts the consumer against its key.
    pub key_count: KeyCount,
}

struct Member {
    last_heartbeat: Timestamp,
    timeout: Duration,
    holds: BTreeSet<ShardId>,
    _key_count: KeyCount,
}

/// The live consumers of one group. No two hold the same shard.
#[derive(Default)]
pub(super) struct Membership(BTreeMap<String, Member>);

impl Membership {
    pub fn shards_of(&self, consumer: &str) -> Option<&BTreeSet<ShardId>> {
        self.0.get(consumer).map(|member| &member.holds)
    }

    pub fn remove_expired(&mut self, now: Timestamp) {
        self.0.retain(|_, member| now.since(member.last_heartbeat) <= member.timeout);
    }

    /// The shards that the consumer is to have.
    pub fn heartbeat(&mut self, beat: Heartbeat<'_>) -> Result<Vec<ShardId>, ApiError> {
        let Heartbeat { consumer, holds, open, now, timeout, is_recovering, key_count } = beat;
        self.0.values_mut().for_each(|member| member.timeout = timeout);
        self.remove_expired(now);
        if self.0.remove(consumer).is_none() && !holds.is_empty() && !is_recovering {
            let message = "the consumer has timed out; give up its shards, and report none";
            return Err(ApiError::bad("NotExistConsumerWithBody", message));
        }
        if self.0.len() >= CONSUMERS_MAX {
            return Err(ApiError::parameter(format!("a group can have {CONSUMERS_MAX} consumers")));
        }
        let taken = BTreeSet::from_iter(self.0.values().flat_map(|member| &member.holds).copied());
        let mut holds = &holds - &taken;

        // Those who hold most get the odd shards, so that few have to move.
        let rank = |name, holds: &BTreeSet<_>| (Reverse(holds.intersection(&open).count()), name);
        let own_rank = rank(consumer, &holds);
        let ahead = self.0.iter().filter(|(name, it)| rank(name, &it.holds) < own_rank).count();
        let members = self.0.len() + 1;
        let share = open.len() / members + usize::from(ahead < open.len() % members);
        let free = open.difference(&taken).filter(|id| !is_recovering && !holds.contains(id));
        let assigned = Vec::from_iter(holds.intersection(&open).chain(free).take(share).copied());

        holds.extend(&assigned);
        self.0.insert(
            consumer.to_owned(),
            Member { last_heartbeat: now, timeout, holds, _key_count: key_count },
        );
        Ok(assigned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A heartbeat in a group of three shards with a timeout of ten seconds, on a server that
    /// started at second 0.
    fn beat(
        membership: &mut Membership,
        second: i64,
        consumer: &str,
        holds: &[u32],
    ) -> Result<Vec<u32>, &'static str> {
        let beat = Heartbeat {
            consumer,
            holds: holds.iter().copied().map(ShardId).collect(),
            open: (0..3).map(ShardId).collect(),
            now: Timestamp::from_parts(second, 0).unwrap(),
            timeout: Duration::from_secs(10),
            is_recovering: second < 10,
            key_count: KeyCount::default(),
        };
        membership
            .heartbeat(beat)
            .map(|ids| ids.iter().map(|id| id.0).collect())
            .map_err(|error| error.code)
    }

    #[test]
    fn a_shard_moves_only_once_it_is_released() {
        let membership = &mut Membership::default();
        assert_eq!(beat(membership, 20, "b", &[]), Ok(vec![0, 1, 2]));
        assert_eq!(beat(membership, 21, "a", &[]), Ok(vec![]));
        assert_eq!(beat(membership, 22, "b", &[0, 1, 2]), Ok(vec![0, 1]));
        assert_eq!(beat(membership, 23, "a", &[]), Ok(vec![]));
        assert_eq!(beat(membership, 24, "b", &[0, 1]), Ok(vec![0, 1]));
        assert_eq!(beat(membership, 30, "a", &[]), Ok(vec![2]));
        assert_eq!(beat(membership, 35, "a", &[2]), Ok(vec![2, 0, 1]));
        assert_eq!(beat(membership, 36, "b", &[0, 1]), Err("NotExistConsumerWithBody"));
    }

    #[test]
    fn a_new_server_waits_for_every_consumer_before_it_assigns() {
        let membership = &mut Membership::default();
        assert_eq!(beat(membership, 1, "a", &[2]), Ok(vec![2]));
        assert_eq!(beat(membership, 8, "b", &[0, 2]), Ok(vec![0]));
        assert_eq!(beat(membership, 11, "a", &[2]), Ok(vec![2, 1]));
    }
}
