//! What a logstore received in each minute, for the charts of an ingest job, which has no tasks.
//!
//! It comes from the places in each shard at which the minutes begin. Those of the past are cached.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use logferry_home::{Bookmark, Home, HomeError, Id, Logstore, Name, ShardInfo};
use logferry_record::{ShardId, Timestamp};
use serde_json::{Value, json};

/// A longer period is measured in steps of several minutes.
const STEPS_MAX: u64 = 90;
const MINUTES_MAX: u32 = 1440;
const CACHED_MAX: usize = 100_000;

#[derive(Default)]
pub(crate) struct Arrivals(Mutex<HashMap<(Id, ShardId, u64), Bookmark>>);

impl Arrivals {
    /// The latest `minutes`, oldest first. Each has the mean of its step.
    pub fn by_minute(&self, home: &Home, name: &Name, minutes: u32) -> Result<Value, HomeError> {
        let logstore = home.catalog().logstore(name)?.clone();
        let minutes = u64::from(minutes.clamp(1, MINUTES_MAX));
        let (step, now) =
            (minutes.div_ceil(STEPS_MAX), home.now().since(start_of(0)).as_secs() / 60);
        let first = (now + 1).saturating_sub(minutes);
        let edges = Vec::from_iter((first / step..=now / step + 1).map(|index| index * step));
        let mut sums = vec![(0, 0); edges.len() - 1];
        for info in &logstore.shards {
            let places = self.places(home, &logstore, info, &edges, now)?;
            for ((records, bytes), pair) in sums.iter_mut().zip(places.windows(2)) {
                *records += pair[1].records.saturating_sub(pair[0].records);
                *bytes += pair[1].raw_bytes.saturating_sub(pair[0].raw_bytes);
            }
        }
        let mean = |minute: u64| {
            let (records, bytes) = sums[(minute / step - first / step) as usize];
            let length = step.min(now + 1 - minute / step * step) as f64;
            let (records, bytes) = (records as f64 / length, bytes as f64 / length);
            json!({ "minute": start_of(minute).to_string(), "records": records, "bytes": bytes })
        };
        Ok((first..=now).map(mean).collect())
    }

    fn places(
        &self,
        home: &Home,
        logstore: &Logstore,
        info: &ShardInfo,
        minutes: &[u64],
        now: u64,
    ) -> Result<Vec<Bookmark>, HomeError> {
        let cache = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let shard = home.shard(logstore, info.id)?;
        let (tail, mut places) = (shard.tail()?, Vec::new());
        for &minute in minutes {
            let key = (logstore.id, info.id, minute);
            let cached = cache().get(&key).copied();
            let place = match cached {
                Some(place) => place,
                None if tail.time < start_of(minute) => tail.end,
                None => shard.seek_time(info.floor, start_of(minute))?,
            };
            if minute < now {
                let mut cache = cache();
                if cache.len() >= CACHED_MAX {
                    cache.clear();
                }
                cache.insert(key, place);
            }
            // What has expired can no longer be counted.
            places.push(place.max(info.floor));
        }
        Ok(places)
    }
}

fn start_of(minute: u64) -> Timestamp {
    Timestamp::default() + Duration::from_mins(minute)
}
