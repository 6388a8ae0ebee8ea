//! The dataflow. Its timestamp is a span's rank in the order that the search wants.
//!
//! ```text
//! ranks ─▶ map(scan) ═▶ deliver_in_order ─▶ probe
//! ```
//!
//! A free worker takes the next rank, so a slow span holds up no other. Results cross to the first
//! worker, which hands each to the caller once the frontier has passed it. No worker runs more than
//! a few spans ahead of the probe. That bounds memory, and what is scanned in vain when the caller
//! stops early.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use timely::ExchangeData;
use timely::communication::WorkerGuards;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::vec::{Input, Map};
use timely::dataflow::operators::{Operator, Probe};
use timely::dataflow::{ProbeHandle, StreamVec};
use timely::worker::Worker;

/// How many spans for each worker may be scanned and not yet delivered.
const AHEAD_PER_WORKER: usize = 3;

/// The ranks that no worker has taken yet.
struct Ranks {
    next: AtomicUsize,
    count: usize,
}

impl Ranks {
    fn take(&self) -> Option<usize> {
        Some(self.next.fetch_add(1, Relaxed)).filter(|&rank| rank < self.count)
    }
}

/// The results of a running dataflow, by rank. Dropping it stops the workers, and waits for them.
pub(crate) struct Results<T> {
    ranks: Arc<Ranks>,
    /// Dropped before the workers are joined, since the first may be waiting to send.
    receiver: Receiver<T>,
    _workers: WorkerGuards<()>,
}

impl<T> Iterator for Results<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.receiver.recv().ok()
    }
}

impl<T> Drop for Results<T> {
    fn drop(&mut self) {
        self.ranks.next.fetch_max(self.ranks.count, Relaxed);
    }
}

/// Calls `scan` with each rank below `count`, on up to `workers` threads.
pub(crate) fn scan_in_order<T: ExchangeData + Clone>(
    workers: usize,
    count: usize,
    scan: impl Fn(usize) -> T + Send + Sync + 'static,
) -> Result<Results<T>, String> {
    let ranks = Arc::new(Ranks { next: AtomicUsize::new(0), count });
    let (sender, receiver) = sync_channel(1);
    let (shared, scan) = (ranks.clone(), Arc::new(scan));
    let config = timely::Config::process(workers.min(count).max(1));
    let workers = timely::execute(config, move |worker| {
        run_worker(worker, &shared, scan.clone(), sender.clone());
    })?;
    Ok(Results { ranks, receiver, _workers: workers })
}

fn run_worker<T: ExchangeData + Clone>(
    worker: &mut Worker,
    ranks: &Ranks,
    scan: Arc<impl Fn(usize) -> T + 'static>,
    sender: SyncSender<T>,
) {
    let probe = ProbeHandle::new();
    let mut input = worker.dataflow::<usize, _, _>(|scope| {
        let (input, ranks) = scope.new_input::<usize>();
        ranks.map(move |rank| (rank, scan(rank))).deliver_in_order(sender).probe_with(&probe);
        input
    });
    let ahead = AHEAD_PER_WORKER * worker.peers();
    while let Some(rank) = ranks.take() {
        input.advance_to(rank);
        worker.step_or_park_while(None, || probe.less_than(&rank.saturating_sub(ahead - 1)));
        input.send(rank);
        input.advance_to(rank + 1);
        worker.step();
    }
}

trait DeliverInOrder<'scope, T> {
    /// Sends the results to `sender` by rank. The output is empty, and its frontier tells how far
    /// that has got.
    fn deliver_in_order(self, sender: SyncSender<T>) -> StreamVec<'scope, usize, ()>;
}

impl<'scope, T: ExchangeData + Clone> DeliverInOrder<'scope, T>
    for StreamVec<'scope, usize, (usize, T)>
{
    fn deliver_in_order(self, sender: SyncSender<T>) -> StreamVec<'scope, usize, ()> {
        type Builder = CapacityContainerBuilder<Vec<()>>;
        let to_first_worker = Exchange::new(|_: &(usize, T)| 0);
        self.unary_frontier::<Builder, _, _, _>(to_first_worker, "DeliverInOrder", |_, _| {
            let mut waiting = BTreeMap::new();
            move |(input, frontier), _| {
                input.for_each(|time, results| {
                    for (rank, result) in results.drain(..) {
                        waiting.insert(rank, (result, time.retain_least(0)));
                    }
                });
                while let Some(first) = waiting.first_entry()
                    && !frontier.less_than(first.key())
                {
                    let (result, _capability) = first.remove();
                    // It fails only when the caller has all that it wants.
                    sender.send(result).ok();
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_however_long_each_takes() {
        for (workers, count) in [(1, 20), (4, 200), (4, 2), (3, 0)] {
            let scan = |rank: usize| {
                (0..rank * 7 % 5).for_each(|_| std::thread::yield_now());
                rank
            };
            let results = Vec::from_iter(scan_in_order(workers, count, scan).unwrap());
            assert_eq!(results, Vec::from_iter(0..count));
        }
    }

    #[test]
    fn all_workers_scan_at_once() {
        let barrier = std::sync::Barrier::new(3);
        let scan = move |_| barrier.wait().is_leader();
        assert_eq!(scan_in_order(3, 3, scan).unwrap().filter(|&it| it).count(), 1);
    }

    #[test]
    fn workers_stop_soon_after_the_caller() {
        let scanned = Arc::new(AtomicUsize::new(0));
        let counter = scanned.clone();
        let results = scan_in_order(2, 1_000_000, move |_| counter.fetch_add(1, Relaxed));
        assert_eq!(results.unwrap().take(5).count(), 5);
        assert!(scanned.load(Relaxed) <= 5 + 1 + 2 * (AHEAD_PER_WORKER + 1), "{scanned:?}");
    }
}
