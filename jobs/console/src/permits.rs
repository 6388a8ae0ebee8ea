//! Limits how many console calls run at once. Open pages must not take the threads that writers and
//! jobs need, and one key's slow calls must not take all of the console's.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const CALLS_AT_ONCE: usize = 8;
const CALLS_AT_ONCE_PER_KEY: usize = CALLS_AT_ONCE / 2;

pub(crate) struct CallPermits {
    all: Arc<Semaphore>,
    by_key: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl Default for CallPermits {
    fn default() -> Self {
        Self { all: Semaphore::new(CALLS_AT_ONCE).into(), by_key: Mutex::default() }
    }
}

impl CallPermits {
    /// Waits until a call by this key may run. It may for as long as the result is held.
    pub async fn acquire(&self, key_id: &str) -> [Option<OwnedSemaphorePermit>; 2] {
        let own = {
            let mut by_key = self.by_key.lock().unwrap_or_else(PoisonError::into_inner);
            let new = || Semaphore::new(CALLS_AT_ONCE_PER_KEY).into();
            by_key.entry(key_id.to_owned()).or_insert_with(new).clone()
        };
        [own.acquire_owned().await.ok(), self.all.clone().acquire_owned().await.ok()]
    }
}
