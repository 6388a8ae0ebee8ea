//! Making many storage calls at once, since each mostly waits.

use std::sync::Mutex;

use crate::HomeError;
use crate::home::lock;

/// `call` of each of `items`, in order, on up to `threads` threads. It stops at the first error.
pub(super) fn map<Item: Sync, Output: Send>(
    items: &[Item],
    threads: usize,
    call: impl Fn(&Item) -> Result<Output, HomeError> + Sync,
) -> Result<Vec<Output>, HomeError> {
    let mut results = Vec::from_iter(items.iter().map(|_| None));
    let queue = Mutex::new(Some(items.iter().zip(&mut results)));
    let work = || {
        let next = || lock(&queue).as_mut()?.next();
        while let Some((item, result)) = next() {
            if result.insert(call(item)).is_err() {
                *lock(&queue) = None;
            }
        }
    };
    std::thread::scope(|scope| {
        (1..threads.min(items.len())).for_each(|_| drop(scope.spawn(work)));
        work();
    });
    results.into_iter().flatten().collect()
}
