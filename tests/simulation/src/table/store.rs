//! The table's bucket. It refuses at times, loses replies and takes files late.

use std::cell::RefCell;
use std::collections::BTreeMap;

use bytes::Bytes;
use logferry_bucket::{CatalogReply, CatalogRequest, CustomError, CustomStore};

use super::reader;
use crate::world::{World, world};

pub const TIMEOUT: CustomError = CustomError { status: 504, code: "Timeout" };

#[derive(Default)]
pub struct Files {
    pub contents: RefCell<BTreeMap<String, Bytes>>,
    late: RefCell<Vec<(String, Bytes)>>,
}

impl Files {
    fn store(&self, world: &World, key: &str, content: Bytes) {
        world.log("table file", key);
        let old = self.contents.borrow_mut().insert(key.to_owned(), content.clone());
        let may_change = key.ends_with("version-hint.text") || key.contains("/_");
        assert!(may_change || old.is_none_or(|old| old == content), "{key} has changed");
        if key.ends_with(".metadata.json") {
            world.count("table version", 1);
            reader::check(world);
        }
    }

    pub fn land_late(&self, world: &World, per_mille: u64) {
        let due =
            Vec::from_iter(self.late.borrow_mut().extract_if(.., |_| world.chance(per_mille)));
        for (key, content) in due {
            world.log("late table file", &key);
            self.store(world, &key, content);
        }
    }
}

pub struct TableStore;

fn call<T>(make: impl FnOnce(&World, &Files) -> Result<T, CustomError>) -> Result<T, CustomError> {
    let world = world();
    let reply = make(&world, &world.lake.files)?;
    // A commit takes dozens of calls, and must sometimes get through them all.
    if world.chance(3 * world.rates.get().lost_calls) { Err(TIMEOUT) } else { Ok(reply) }
}

impl CustomStore for TableStore {
    fn put(&self, key: &str, content: Bytes) -> Result<(), CustomError> {
        call(|world, files| {
            if world.buckets.refuses.get() {
                Err(CustomError { status: 403, code: "Forbidden" })
            } else if !key.contains("/_") && world.chance(world.rates.get().late_uploads / 2) {
                files.late.borrow_mut().push((key.to_owned(), content));
                Err(TIMEOUT)
            } else {
                files.store(world, key, content);
                Ok(())
            }
        })
    }

    fn get(&self, key: &str) -> Result<Option<Bytes>, CustomError> {
        call(|_, files| Ok(files.contents.borrow().get(key).cloned()))
    }

    fn delete(&self, key: &str) -> Result<(), CustomError> {
        call(|world, files| {
            if files.contents.borrow().contains_key(key) {
                world.log("table file deleted", key);
                assert!(!key.contains("rival"), "{key} is not the job's to delete");
                assert!(!reader::referenced(world).contains(key), "a snapshot refers to {key}");
                files.contents.borrow_mut().remove(key);
            }
            Ok(())
        })
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>, CustomError> {
        call(|_, files| {
            Ok(files
                .contents
                .borrow()
                .keys()
                .filter(|it| it.starts_with(prefix))
                .cloned()
                .collect())
        })
    }

    fn call_catalog(&self, request: &CatalogRequest<'_>) -> Result<CatalogReply, CustomError> {
        let world = world();
        world.lake.catalog.call(&world, request)
    }
}
