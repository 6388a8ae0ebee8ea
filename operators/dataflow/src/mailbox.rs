//! How an operator uses the executor. It sends blocking work away, and is scheduled again when the
//! result is in its mailbox or a timer is due.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use logferry_record::Timestamp;
use logferry_runtime::{Clock, Executor, MemoryPermit, MemoryPermits};
use timely::dataflow::operators::generic::OperatorInfo;
use timely::scheduling::{Activator, SyncActivator};

use crate::environment::Process;
use crate::time::JobScope;

/// How long an operator computes before it lets the worker's other operators run.
const TIME_SLICE: Duration = Duration::from_millis(5);
const WALL_CLOCK_CHECK: Duration = Duration::from_secs(5);

/// Schedules an operator from any thread.
#[derive(Clone)]
pub(crate) struct Waker(Arc<SyncActivator>);

impl Waker {
    pub fn wake(&self) {
        // The worker may have ended, and then nobody is waiting.
        self.0.activate().ok();
    }
}

/// Puts messages in a mailbox from any thread.
pub(crate) struct MailboxSender<Message>(Sender<Message>, Waker);

impl<Message> MailboxSender<Message> {
    pub fn send(&self, message: Message) {
        if self.0.send(message).is_ok() {
            self.1.wake();
        }
    }
}

/// One operator's results from the background, and its timer.
pub(crate) struct Mailbox<Message> {
    clock: Arc<dyn Clock>,
    executor: Arc<dyn Executor>,
    sender: Sender<Message>,
    receiver: Receiver<Message>,
    waker: Waker,
    activator: Activator,
    timer: Cell<Option<Instant>>,
}

impl<Message: Send + 'static> Mailbox<Message> {
    pub fn new(process: &Process, scope: JobScope<'_>, operator: &OperatorInfo) -> Self {
        let (sender, receiver) = channel();
        Self {
            clock: process.home.clock().clone(),
            executor: process.executor.clone(),
            sender,
            receiver,
            waker: Waker(Arc::new(scope.worker().sync_activator_for(operator.address.to_vec()))),
            activator: scope.activator_for(operator.address.clone()),
            timer: Cell::new(None),
        }
    }

    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    pub fn activator(&self) -> Activator {
        self.activator.clone()
    }

    pub fn sender(&self) -> MailboxSender<Message> {
        MailboxSender(self.sender.clone(), self.waker())
    }

    pub fn receive(&self) -> Option<Message> {
        self.receiver.try_recv().ok()
    }

    /// Runs a short blocking call.
    pub fn spawn_blocking(&self, work: impl FnOnce() -> Message + Send + 'static) {
        let sender = self.sender();
        self.executor.spawn_blocking(Box::new(move || sender.send(work())));
    }

    pub fn spawn(&self, work: impl Future<Output = Message> + Send + 'static) {
        let sender = self.sender();
        self.executor.spawn(Box::pin(async move { sender.send(work.await) }));
    }

    /// Asks for the worker's memory. The operator is scheduled when it is granted.
    pub fn request_memory(&self, permits: &MemoryPermits) -> MemoryPermit {
        let activator = self.activator();
        permits.request(move || activator.activate())
    }

    /// Schedules the operator no later than `delay` from now. A timer cannot be cancelled, so a new
    /// one is set only if it is due before the one that is pending.
    pub fn wake_within(&self, delay: Duration) {
        let delay = delay.clamp(Duration::from_millis(1), Duration::from_secs(3600));
        let now = self.clock.instant();
        if self.timer.get().is_none_or(|pending| pending <= now || now + delay < pending) {
            self.timer.set(Some(now + delay));
            let waker = self.waker();
            self.executor.call_after(delay, Box::new(move || waker.wake()));
        }
    }

    /// Schedules the operator by the time that the wall clock shows `time`. Timers follow the
    /// monotonic clock, so a long wait is cut short in case the wall clock is set forward.
    pub fn wake_at(&self, time: Timestamp) {
        self.wake_within(time.since(self.clock.now()).min(WALL_CLOCK_CHECK));
    }

    /// Calls `step` until it returns `None`, which means that it has to wait. If the time slice runs
    /// out first, the operator is scheduled again behind the worker's other operators.
    pub fn run_time_slice(&self, mut step: impl FnMut() -> Option<()>) {
        let began = self.clock.instant();
        while step().is_some() {
            if self.clock.elapsed(began) > TIME_SLICE {
                return self.activator.activate();
            }
        }
    }
}
