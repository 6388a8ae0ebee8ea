//! Buckets in memory. They refuse at times, lose replies, and notice at once when a record arrives
//! in a second object or an object's rows change.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use logferry_bucket::{Bucket, BucketError, BucketSpec, CustomError, CustomStore};

use crate::world::{World, world};

/// The URL of a bucket that never exists.
pub const MISSING: &str = "/missing";

/// The numbers of each object's records, by URL and key. A key starts with its job's name.
type Objects = BTreeMap<(String, String), Vec<u64>>;

#[derive(Default)]
pub struct Buckets {
    pub refuse: Cell<bool>,
    objects: RefCell<Objects>,
    /// The key that holds each job's copy of each record.
    places: RefCell<BTreeMap<(String, u64), String>>,
    /// The Unix second in which `raw` received each record.
    pub received: RefCell<BTreeMap<u64, i64>>,
}

/// The bucket at this URL.
struct SimulatedBucket(String);

pub fn open(spec: &BucketSpec, scratch: &Path) -> Result<Bucket, BucketError> {
    Ok(Bucket::custom(Arc::new(SimulatedBucket(spec.url.clone())), spec, scratch))
}

impl CustomStore for SimulatedBucket {
    fn put(&self, key: &str, content: Bytes) -> Result<(), CustomError> {
        let world = world();
        world.buckets.publish(&world, &self.0, key, &content)
    }

    fn get(&self, _: &str) -> Result<Option<Bytes>, CustomError> {
        Err(CustomError { status: 403, code: "Forbidden" })
    }

    fn list(&self, _: &str) -> Result<Vec<String>, CustomError> {
        Err(CustomError { status: 403, code: "Forbidden" })
    }
}

impl Buckets {
    pub fn publish(
        &self,
        world: &World,
        url: &str,
        key: &str,
        content: &[u8],
    ) -> Result<(), CustomError> {
        if url == MISSING {
            return Err(CustomError { status: 404, code: "NoSuchBucket" });
        }
        if self.refuse.get() {
            return Err(CustomError { status: 403, code: "Forbidden" });
        }
        let mut rows = Vec::new();
        for line in str::from_utf8(content).unwrap().lines() {
            let record: serde_json::Value = serde_json::from_str(line).unwrap();
            let (n, time) = (record["n"].as_u64().unwrap(), record["__time__"].as_str().unwrap());
            let time = time.parse().unwrap();
            let first_seen = *self.received.borrow_mut().entry(n).or_insert(time);
            assert_eq!(time, first_seen, "record {n} has changed its time");
            rows.push(n);
        }
        world.tell("upload", format_args!("of {rows:?} to {url}/{key}"));
        self.put(world, url, key, rows);
        match world.chance(20 * world.weather.get().lost_calls) {
            true => Err(CustomError { status: 504, code: "ReplyLost" }),
            false => Ok(()),
        }
    }

    fn put(&self, world: &World, url: &str, key: &str, rows: Vec<u64>) {
        let place = format!("{url}/{key}");
        let old = self.objects.borrow_mut().insert((url.into(), key.into()), rows.clone());
        if let Some(old) = old {
            assert_eq!(old, rows, "{place} was written again with other rows");
            return world.count("object written again", 1);
        }
        let job = key.split('/').next().unwrap();
        for n in rows {
            if let Some(first) = self.places.borrow_mut().insert((job.into(), n), place.clone()) {
                panic!("record {n} is shipped twice: in {first} and in {place}");
            }
        }
    }

    /// The objects of `job` in all buckets, by key.
    pub fn objects_of(&self, job: &str) -> BTreeMap<String, Vec<u64>> {
        let objects = self.objects.borrow();
        let own = objects.iter().filter(|((_, key), _)| key.split('/').next() == Some(job));
        own.map(|((_, key), rows)| (key.clone(), rows.clone())).collect()
    }
}
