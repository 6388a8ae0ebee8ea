//! Reads a list of inputs on several threads, and hands what they produce to one consumer, in the
//! list's order and in bounded memory.
//!
//! Small inputs are read side by side, ahead of their turn. A large one waits for its turn, and is
//! then parsed by all the threads. The consumer takes all that is ready at once, so slow storage
//! gets larger groups and fewer fsyncs.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, thread};

use logferry_parse::Chunk;

/// An input of more than this, before decompression, is large.
const SMALL_BYTES_MAX: u64 = 1 << 20;
/// What a reader needs to make batches of full size on one thread.
const SMALL_READ_MEMORY_BYTES: usize = 6 << 20;
/// Downloads mostly wait, so they get this many readers on however few cores.
const DOWNLOADS_AT_ONCE: usize = 8;
const GROUP_BYTES_MIN: usize = 256 << 10;
const GROUP_BYTES_MAX: usize = 16 << 20;
/// Added to the size of every item, which bounds their number in a group.
const ITEM_BYTES: usize = 4 << 10;

/// The consumer has dropped the queue.
#[derive(Debug, thiserror::Error)]
#[error("the read was stopped")]
pub(crate) struct Stopped;

/// What reading may use.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub threads: usize,
    pub memory_bytes: usize,
}

/// The consumer's end. Dropping it stops each reader at its next item. Nobody joins the readers,
/// because one may be blocked on a silent pipe.
pub(crate) struct ReadQueue<T>(Arc<Shared<T>>);

/// A reader's end, for one input.
pub(crate) struct Producer<'a, T> {
    shared: &'a Shared<T>,
    /// The index of the input.
    pub input: usize,
}

struct Shared<T> {
    inputs: usize,
    budget: Budget,
    /// A reader waits while this much is ready, or this much is buffered ahead of its turn.
    group_bytes: usize,
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    /// The first input that no reader has started.
    unclaimed: usize,
    /// The first input that has not ended.
    front: usize,
    ready: Buffer<T>,
    /// The items of inputs after `front`.
    ahead: BTreeMap<usize, Buffer<T>>,
    ahead_bytes: usize,
    is_stopped: bool,
}

struct Buffer<T> {
    items: Vec<(usize, T)>,
    bytes: usize,
    has_ended: bool,
}

impl<T> Default for Buffer<T> {
    fn default() -> Self {
        Self { items: Vec::new(), bytes: 0, has_ended: false }
    }
}

/// The memory that a chunk's batches take.
pub(crate) fn chunk_bytes(chunk: &Chunk) -> usize {
    chunk.batches.iter().map(|(_, batch)| batch.bytes.len()).sum()
}

impl<T: Send + 'static> ReadQueue<T> {
    /// Starts threads that call `read` for each of `inputs`. It returns the input's last item.
    pub fn start(
        inputs: usize,
        budget: Budget,
        has_downloads: bool,
        read: impl Fn(&Producer<'_, T>) -> T + Send + Sync + 'static,
    ) -> Self {
        let (ready, ahead) = Default::default();
        let state =
            State { unclaimed: 0, front: 0, ready, ahead, ahead_bytes: 0, is_stopped: false };
        let shared = Arc::new(Shared {
            inputs,
            budget: Budget { threads: budget.threads.max(1), ..budget },
            group_bytes: (budget.memory_bytes / 16).clamp(GROUP_BYTES_MIN, GROUP_BYTES_MAX),
            state: Mutex::new(state),
            changed: Condvar::new(),
        });
        let wanted = budget.threads.max(if has_downloads { DOWNLOADS_AT_ONCE } else { 1 });
        let affordable = budget.memory_bytes / 4 / SMALL_READ_MEMORY_BYTES;
        let read = Arc::new(read);
        for _ in 0..wanted.min(affordable).max(1).min(inputs) {
            let (shared, read) = (shared.clone(), read.clone());
            thread::spawn(move || {
                while let Some(input) = shared.claim() {
                    let last = read(&Producer { shared: &shared, input });
                    shared.add(input, last, 0, true).ok();
                }
            });
        }
        Self(shared)
    }

    /// All that is ready, each item with its input. It is empty if `wait` passes first, and `None`
    /// at the end.
    pub fn take(&self, wait: Duration) -> Option<Vec<(usize, T)>> {
        self.take_at_least(1, wait)
    }

    /// As [`Self::take`], but waits for a full group or the end. With one reader, the groups then
    /// do not depend on how the threads are scheduled.
    pub fn take_full(&self) -> Option<Vec<(usize, T)>> {
        self.take_at_least(self.0.group_bytes, Duration::MAX)
    }

    fn take_at_least(&self, bytes: usize, wait: Duration) -> Option<Vec<(usize, T)>> {
        let Shared { inputs, changed, .. } = &*self.0;
        let is_short = |state: &mut State<T>| state.ready.bytes < bytes && state.front < *inputs;
        let waited = changed.wait_timeout_while(self.0.lock(), wait, is_short);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let items = mem::take(&mut state.ready).items;
        changed.notify_all();
        (!items.is_empty() || state.front < *inputs).then_some(items)
    }
}

impl<T> Drop for ReadQueue<T> {
    fn drop(&mut self) {
        self.0.lock().is_stopped = true;
        self.0.changed.notify_all();
    }
}

impl<T> Producer<'_, T> {
    /// Waits until the input, of which `bytes` are to be read, may start.
    pub fn admit(&self, bytes: u64) -> Budget {
        let Shared { inputs, budget, .. } = *self.shared;
        let memory_bytes = budget.memory_bytes / 2;
        if bytes <= SMALL_BYTES_MAX && inputs > 1 {
            return Budget { threads: 1, memory_bytes: memory_bytes.min(SMALL_READ_MEMORY_BYTES) };
        }
        drop(self.shared.wait_while(|state| state.front != self.input));
        Budget { memory_bytes, ..budget }
    }

    /// Adds an item, as soon as there is room.
    pub fn push(&self, item: T, bytes: usize) -> Result<(), Stopped> {
        self.shared.add(self.input, item, bytes, false)
    }
}

impl<T> Shared<T> {
    fn claim(&self) -> Option<usize> {
        let mut state = self.lock();
        state.unclaimed += 1;
        (state.unclaimed <= self.inputs && !state.is_stopped).then(|| state.unclaimed - 1)
    }

    fn add(&self, input: usize, item: T, bytes: usize, is_last: bool) -> Result<(), Stopped> {
        let mut guard = self.wait_while(|state| {
            (if input == state.front { state.ready.bytes } else { state.ahead_bytes })
                >= self.group_bytes
        });
        let state = &mut *guard;
        if state.is_stopped {
            return Err(Stopped);
        }
        let buffer = state.ahead.entry(input).or_default();
        buffer.items.push((input, item));
        buffer.bytes += bytes + ITEM_BYTES;
        buffer.has_ended = is_last;
        state.ahead_bytes += bytes + ITEM_BYTES;
        // The front input's items become ready, and if it has ended, those of the next one too.
        while let Some(mut buffer) = state.ahead.remove(&state.front) {
            state.ready.items.append(&mut buffer.items);
            state.ready.bytes += buffer.bytes;
            state.ahead_bytes -= buffer.bytes;
            state.front += usize::from(buffer.has_ended);
            self.changed.notify_all();
        }
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while(&self, must_wait: impl Fn(&State<T>) -> bool) -> MutexGuard<'_, State<T>> {
        let waited = self.changed.wait_while(self.lock(), |it| !it.is_stopped && must_wait(it));
        waited.unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_arrive_in_input_order_and_in_bounded_groups() {
        let items_of = |input: usize| 1 + input * 7 % 13;
        let budget = Budget { threads: 4, memory_bytes: 16 * SMALL_READ_MEMORY_BYTES };
        let item_bytes = budget.memory_bytes / 16 / 4;
        let queue = ReadQueue::start(200, budget, false, move |producer| {
            producer.admit(if producer.input % 9 == 0 { u64::MAX } else { 1 });
            (1..items_of(producer.input)).for_each(|n| producer.push(n, item_bytes).unwrap());
            items_of(producer.input)
        });
        let mut arrived = Vec::new();
        while let Some(group) = queue.take(Duration::from_secs(1)) {
            let large = group.iter().filter(|(input, n)| *n < items_of(*input)).count();
            assert!(large * item_bytes <= 3 * queue.0.group_bytes, "{large}");
            arrived.extend(group);
        }
        let all = (0..200).flat_map(|input| (1..=items_of(input)).map(move |n| (input, n)));
        assert_eq!(arrived, Vec::from_iter(all));
    }
}
