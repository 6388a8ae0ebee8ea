//! A semaphore of which one key cannot take every permit. However much slow work a key queues, the
//! work of another key does not wait behind it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::fresh::lock;

/// Limits how much work of one kind runs at once, in all and for each key.
pub struct KeyedSemaphore {
    all: Arc<Semaphore>,
    per_key: usize,
    by_key: Mutex<HashMap<String, Arc<Semaphore>>>,
}

/// Held while the work runs.
pub struct KeyedPermit {
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

impl KeyedSemaphore {
    /// A semaphore with `all` permits, of which one key can hold `per_key`.
    pub fn new(all: usize, per_key: usize) -> Self {
        Self { all: Semaphore::new(all).into(), per_key, by_key: Mutex::default() }
    }

    /// Waits for a permit for this key.
    pub async fn acquire(&self, key_id: &str) -> KeyedPermit {
        let own = self.of_key(key_id).acquire_owned().await.ok();
        KeyedPermit { _permits: [own, self.all.clone().acquire_owned().await.ok()] }
    }

    fn of_key(&self, key_id: &str) -> Arc<Semaphore> {
        let mut by_key = lock(&self.by_key);
        // Permits and waiters hold a reference each.
        by_key.retain(|id, semaphore| id == key_id || Arc::strong_count(semaphore) > 1);
        let new = || Semaphore::new(self.per_key).into();
        by_key.entry(key_id.to_owned()).or_insert_with(new).clone()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_key_that_waits_does_not_hold_up_another() {
        let semaphore = KeyedSemaphore::new(3, 2);
        let acquire = |key| semaphore.acquire(key).now_or_never();
        let held = [acquire("busy").unwrap(), acquire("busy").unwrap()];
        let mut waiting = Box::pin(semaphore.acquire("busy"));
        assert!(waiting.as_mut().now_or_never().is_none());
        let _other = acquire("other").unwrap();
        assert!(acquire("third").is_none());
        drop(held);
        assert!(waiting.now_or_never().is_some());
    }
}
