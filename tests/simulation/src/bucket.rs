//! Buckets in memory. They refuse at times, lose replies and take uploads late. They notice at once
//! when a record arrives in a second object, an object changes, a deletion loses a row or a marker
//! comes too early.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use logferry_bucket::{Bucket, BucketError, BucketSpec, CustomError, CustomStore};

use crate::oracle::markers;
use crate::table;
use crate::world::{World, world};

/// The URL of a bucket that does not exist at first.
pub const MISSING: &str = "/missing";

/// A bucket's URL, and a key in it. A key starts with its job's name.
pub type Location = (String, String);

#[derive(Default)]
pub struct Buckets {
    /// Whether they refuse writes.
    pub refuses: Cell<bool>,
    /// Whether the [`MISSING`] one has been created.
    pub has_appeared: Cell<bool>,
    /// The jobs for which someone has run `job replan` or `job skip`. What an earlier attempt at
    /// such a window has uploaded may stay beside the journaled objects.
    pub overridden: RefCell<BTreeSet<String>>,
    /// The objects that adoption has said may hold records which it ships again.
    pub doubtful: RefCell<Vec<String>>,
    /// The records that were shipped twice after a restore, each with the key of its earlier copy.
    duplicates: RefCell<Vec<(String, String)>>,
    late_uploads: RefCell<Vec<(Location, Bytes)>>,
    contents: RefCell<BTreeMap<Location, Bytes>>,
    /// The numbers of the records in each object that has any.
    pub rows: RefCell<BTreeMap<Location, Vec<u64>>>,
    /// The same for every object that there has ever been.
    pub uploaded: RefCell<BTreeMap<Location, Vec<u64>>>,
    /// The shipped object that held each job's copy of each record.
    copies: RefCell<BTreeMap<(String, u64), Location>>,
}

/// The bucket at this URL.
struct SimulatedBucket(String);

pub fn open(spec: &BucketSpec, scratch: &Path) -> Result<Bucket, BucketError> {
    if spec.url == table::BUCKET {
        return Ok(Bucket::custom(Arc::new(table::TableStore), spec, scratch));
    }
    Ok(Bucket::custom(Arc::new(SimulatedBucket(spec.url.clone())), spec, scratch))
}

/// The job that a key belongs to.
pub fn job_of(key: &str) -> &str {
    key.split('/').next().unwrap()
}

/// Whether a compaction or a rewrite wrote this key. Those have 99999 in place of a shard.
pub fn is_replacement(key: &str) -> bool {
    key.rsplit('_').next().unwrap().get(15..20) == Some("99999")
}

const TIMEOUT: CustomError = CustomError { status: 504, code: "Timeout" };
const FORBIDDEN: CustomError = CustomError { status: 403, code: "Forbidden" };

impl SimulatedBucket {
    fn call<T>(
        &self,
        make: impl FnOnce(&World) -> Result<T, CustomError>,
    ) -> Result<T, CustomError> {
        let world = world();
        if self.0 == MISSING && !world.buckets.has_appeared.get() {
            return Err(CustomError { status: 404, code: "NoSuchBucket" });
        }
        let reply = make(&world)?;
        // A replace makes many calls in a row, and would hardly ever get to its end.
        let factor = if world.features.replaces { 5 } else { 20 };
        if world.chance(factor * world.rates.get().lost_calls) { Err(TIMEOUT) } else { Ok(reply) }
    }
}

impl CustomStore for SimulatedBucket {
    fn put(&self, key: &str, content: Bytes) -> Result<(), CustomError> {
        self.call(|world| {
            let (buckets, location) = (&world.buckets, (self.0.clone(), key.to_owned()));
            if buckets.refuses.get() {
                Err(FORBIDDEN)
            } else if is_data(key) && world.chance(world.rates.get().late_uploads) {
                buckets.late_uploads.borrow_mut().push((location, content));
                Err(TIMEOUT)
            } else {
                buckets.store(world, location, content);
                Ok(())
            }
        })
    }

    fn get(&self, key: &str) -> Result<Option<Bytes>, CustomError> {
        self.call(|world| Ok(world.buckets.content(&(self.0.clone(), key.into()))))
    }

    fn delete(&self, key: &str) -> Result<(), CustomError> {
        self.call(|world| {
            if world.buckets.refuses.get() {
                return Err(FORBIDDEN);
            }
            world.buckets.delete(world, &(self.0.clone(), key.into()));
            Ok(())
        })
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>, CustomError> {
        self.call(|world| {
            let contents = world.buckets.contents.borrow();
            let found =
                contents.keys().filter(|(url, key)| *url == self.0 && key.starts_with(prefix));
            Ok(found.map(|(_, key)| key.clone()).collect())
        })
    }
}

fn is_data(key: &str) -> bool {
    key.ends_with(".json")
}

impl Buckets {
    /// Lets each upload that has timed out arrive after all, `per_mille` times in a thousand.
    pub fn land_late_uploads(&self, world: &World, per_mille: u64) {
        let mut late = self.late_uploads.borrow_mut();
        for (location, content) in late.extract_if(.., |_| world.chance(per_mille)) {
            world.log("late upload", &location.1);
            self.store(world, location, content);
        }
    }

    fn store(&self, world: &World, location: Location, content: Bytes) {
        let (url, key) = &location;
        let old = self.contents.borrow_mut().insert(location.clone(), content.clone());
        if key.contains("/_logferry/") {
            return;
        } else if !is_data(key) {
            world.log("marker", format_args!("at {url}/{key}"));
            return markers::check_written(world, &location, &content);
        }
        let rows = Vec::from_iter(str::from_utf8(&content).unwrap().lines().map(number_in));
        world.log("upload", format_args!("of {rows:?} to {url}/{key}"));
        self.rows.borrow_mut().insert(location.clone(), rows.clone());
        let old_rows = self.uploaded.borrow_mut().insert(location.clone(), rows.clone());
        world.count("replaced object comes back", u64::from(old.is_none() && old_rows.is_some()));
        if is_replacement(key) {
            world.replaces.check_marks(key, str::from_utf8(&content).unwrap());
            return world.count("replacement", 1);
        }
        let is_strict = !self.overridden.borrow().contains(job_of(key));
        if let Some(old) = old {
            // A restored home has forgotten the edits of columns that came after its copy.
            let is_same =
                old == content || world.times("restore") > 0 && old_rows.as_ref() == Some(&rows);
            assert!(is_same || !is_strict, "{url}/{key} was written again with other content");
            world.count("object written again", 1);
        }
        for n in rows {
            let first = self.copies.borrow_mut().insert((job_of(key).into(), n), location.clone());
            if let Some(first) = first.filter(|first| is_strict && *first != location) {
                let message =
                    format!("record {n} is shipped twice: in {first:?} and in {location:?}");
                assert!(world.times("restore") > 0, "{message}");
                self.duplicates.borrow_mut().push((message, first.1));
            }
        }
    }

    fn delete(&self, world: &World, location: &Location) {
        self.contents.borrow_mut().remove(location);
        let Some(rows) = self.rows.borrow_mut().remove(location) else { return };
        world.log("deletion", format_args!("of {}/{}", location.0, location.1));
        world.replaces.check_deleted(world, location, &rows);
    }

    /// Adoption has named the window of each record that was shipped again.
    pub fn check_duplicates(&self) {
        for (message, key) in self.duplicates.borrow().iter() {
            let (_, window) = key.rsplit_once('_').unwrap();
            assert!(self.doubtful.borrow().iter().any(|url| url.ends_with(window)), "{message}");
        }
    }

    /// Whether the buckets may hold a record of `job` twice.
    pub fn is_overridden(&self, job: &str) -> bool {
        self.overridden.borrow().contains(job)
            || self.duplicates.borrow().iter().any(|(_, key)| job_of(key) == job)
    }

    pub fn content(&self, location: &Location) -> Option<Bytes> {
        self.contents.borrow().get(location).cloned()
    }

    /// Whether `job` has shipped the record with this number.
    pub fn has_copy(&self, job: &str, number: u64) -> bool {
        self.copies.borrow().contains_key(&(job.to_owned(), number))
    }

    /// The records in the objects of `job` in all buckets, by key.
    pub fn objects_of(&self, job: &str) -> BTreeMap<String, Vec<u64>> {
        let rows = self.rows.borrow();
        let own = rows.iter().filter(|((_, key), _)| job_of(key) == job);
        own.map(|((_, key), rows)| (key.clone(), rows.clone())).collect()
    }

    /// The same for the objects of its windows, whether or not they have been replaced.
    pub fn shipped_by(&self, job: &str) -> BTreeMap<String, Vec<u64>> {
        let rows = self.uploaded.borrow();
        let own = rows.iter().filter(|((_, key), _)| job_of(key) == job && !is_replacement(key));
        own.map(|((_, key), rows)| (key.clone(), rows.clone())).collect()
    }

    /// Each line in the objects of `job`, with its record's number.
    pub fn lines_of(&self, job: &str) -> Vec<(u64, String)> {
        let contents = self.contents.borrow();
        let own = contents.iter().filter(|((_, key), _)| job_of(key) == job && is_data(key));
        let lines = own.flat_map(|(_, content)| str::from_utf8(content).unwrap().lines());
        lines.map(|line| (number_in(line), line.to_owned())).collect()
    }
}

/// The number of the record in a line of JSON.
fn number_in(line: &str) -> u64 {
    let (_, rest) = line.split_once("\"n\":").unwrap();
    rest.split([',', '}']).next().unwrap().parse().unwrap()
}
