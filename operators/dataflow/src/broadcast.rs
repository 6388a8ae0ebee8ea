//! An edge that gives each message to every worker, in the order that its sender gave them.
//! Timely's `broadcast` may reorder messages, which would let an old error replace its own end.

use timely::communication::Push;
use timely::dataflow::channels::Message;
use timely::dataflow::channels::pact::DistributorPact;
use timely::dataflow::channels::pushers::exchange::Distributor;
use timely::progress::Stamp;

pub(crate) struct ToAllWorkers;

pub(crate) fn broadcast() -> DistributorPact<fn(usize) -> ToAllWorkers> {
    DistributorPact(|_| ToAllWorkers)
}

impl<Item: Clone> Distributor<Vec<Item>> for ToAllWorkers {
    fn partition<T: Clone, P: Push<Message<T, Vec<Item>>>>(
        &mut self,
        items: &mut Vec<Item>,
        stamp: &Stamp<T>,
        workers: &mut [P],
    ) {
        for worker in workers {
            Message::push_at(&mut items.clone(), stamp.clone(), worker);
        }
        items.clear();
    }

    fn flush<T: Clone, P: Push<Message<T, Vec<Item>>>>(&mut self, _: &Stamp<T>, _: &mut [P]) {}
}
