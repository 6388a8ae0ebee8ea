//! A real home whose appends fail on demand.

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use bytes::Bytes;
use logferry_sequence::{Appended, Body, Entry, Position, Sequence, Store, StoreError};

use super::*;

#[derive(Clone, Copy)]
pub enum AppendFault {
    Refuse,
    LoseReply,
}

/// Stands for the name when a trim is reported, with its floor for the count.
pub const TRIM: &str = "trim";

/// Gets a sequence's name, and how many appends there have been to any.
type Decide = dyn Fn(&str, usize) -> Option<AppendFault> + Send + Sync;

struct Faults {
    decide: Box<Decide>,
    appends: AtomicUsize,
}

struct Faulty<Inner> {
    inner: Inner,
    name: String,
    faults: Arc<Faults>,
}

/// The fixture's home, calling itself `name`.
pub fn faulty_home(
    fixture: &Fixture,
    name: &str,
    decide: impl Fn(&str, usize) -> Option<AppendFault> + Send + Sync + 'static,
) -> Home {
    let faults = Arc::new(Faults { decide: Box::new(decide), appends: AtomicUsize::new(0) });
    let store = Faulty { inner: fixture.home().store().clone(), name: name.into(), faults };
    Home::on(Arc::new(store), fixture.clock.clone()).unwrap()
}

macro_rules! pass_on {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, $($argument: $type),*) -> $result { self.inner.$name($($argument),*) })*
    };
}

impl Sequence for Faulty<Arc<dyn Sequence>> {
    fn append(&self, at: Position, head: &[u8], body: &dyn Body) -> Result<Appended, StoreError> {
        let nth = self.faults.appends.fetch_add(1, Ordering::SeqCst);
        let cause = match (self.faults.decide)(&self.name, nth) {
            None => return self.inner.append(at, head, body),
            Some(AppendFault::Refuse) => "No space left on device",
            Some(AppendFault::LoseReply) => {
                self.inner.append(at, head, body).map(|_| "timed out")?
            }
        };
        Err(StoreError::Unavailable(cause.into()))
    }

    fn trim(&self, floor: Position) -> Result<(), StoreError> {
        (self.faults.decide)(TRIM, floor as usize);
        self.inner.trim(floor)
    }

    pass_on! {
        fn entries(from: Position, limit: usize) -> Result<Vec<Entry>, StoreError>;
        fn last() -> Result<Option<Entry>, StoreError>;
        fn body(position: Position, range: Range<u64>) -> Result<Bytes, StoreError>;
        fn floor() -> Result<Position, StoreError>;
    }
}

impl Store for Faulty<Arc<dyn Store>> {
    fn sequence(&self, name: &str) -> Arc<dyn Sequence> {
        let (inner, faults) = (self.inner.sequence(name), self.faults.clone());
        Arc::new(Faulty { inner, name: name.into(), faults })
    }

    pass_on! {
        fn put_blob(name: &str, body: &dyn Body) -> Result<(), StoreError>;
        fn blob(name: &str, range: Range<u64>) -> Result<Bytes, StoreError>;
        fn put_note(name: &str, content: Bytes) -> Result<(), StoreError>;
        fn note(name: &str) -> Result<Option<Bytes>, StoreError>;
        fn list(folder: &str) -> Result<Vec<(String, SystemTime)>, StoreError>;
        fn remove(name: &str) -> Result<(), StoreError>;
        fn remove_folder(folder: &str) -> Result<(), StoreError>;
        fn scratch() -> &Path;
        fn idle_poll() -> Duration;
    }
}

impl<Inner> fmt::Display for Faulty<Inner> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
