//! Polling idle shards for new entries. A shard is polled once for all jobs in the process, less
//! and less often down to once a second, and no worker runs until it has grown. In a bucket,
//! where each poll is a request, idle shards rest until `activity` wakes them.

mod activity;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use logferry_home::{Bookmark, Home, Id, Shard};
use logferry_record::ShardId;
use logferry_runtime::{Clock, Executor, Work};

use self::activity::Activity;

/// Pauses double from the first to the second. Polls happen at multiples of their pause, so that
/// those of many shards fall together and share one timer.
const PAUSE_MIN: Duration = Duration::from_micros(31_250);
const PAUSE_MAX: Duration = Duration::from_secs(1);
/// How many polls of a local home share one background call. They take microseconds each.
const LOCAL_POLLS_PER_CALL: usize = 256;

/// A logstore, a shard of it, and where that was last seen to end.
type Key = (Id, ShardId, Bookmark);

/// Tells readers when the shards that they wait for have grown.
pub struct ShardWatcher {
    home: Home,
    clock: Arc<dyn Clock>,
    executor: Arc<dyn Executor>,
    started: Instant,
    first_pause: Duration,
    polls_per_call: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    watches: BTreeMap<Key, Watch>,
    subscriptions: u64,
    /// When the earliest pending timer is due.
    timer: Option<Instant>,
    /// Absent if the home has no activity notes.
    activity: Option<Activity>,
}

struct Watch {
    shard: Arc<Shard>,
    pause: Duration,
    due: Due,
    subscribers: BTreeMap<u64, Work>,
}

/// When a shard is polled next.
#[derive(Clone, Copy, PartialEq)]
enum Due {
    At(Instant),
    /// A poll is under way.
    Polling,
    /// Once its logstore is active again, or the sweep reaches it.
    Resting,
}

impl Due {
    fn instant(self) -> Option<Instant> {
        if let Self::At(due) = self { Some(due) } else { None }
    }
}

/// Dropping it cancels the notification.
pub struct Subscription(Arc<ShardWatcher>, Key, u64);

impl ShardWatcher {
    /// A watcher for the shards of `home`.
    pub fn new(home: &Home, executor: Arc<dyn Executor>) -> Arc<Self> {
        let (clock, idle_poll) = (home.clock().clone(), home.store().idle_poll());
        let activity = home.polls_are_requests().then(Activity::default);
        Arc::new(Self {
            home: home.clone(),
            started: clock.instant(),
            clock,
            executor,
            first_pause: PAUSE_MIN.max(idle_poll / 4),
            polls_per_call: if activity.is_none() { LOCAL_POLLS_PER_CALL } else { 1 },
            state: Mutex::new(State { activity, ..State::default() }),
        })
    }

    /// Calls `notify` once `shard` has an entry at `end`, or cannot be read.
    pub fn subscribe(
        self: &Arc<Self>,
        (logstore, id): (Id, ShardId),
        shard: &Arc<Shard>,
        end: Bookmark,
        notify: Work,
    ) -> Subscription {
        let (key, due, mut state) =
            ((logstore, id, end), self.due_after(self.first_pause), self.lock());
        state.subscriptions += 1;
        let number = state.subscriptions;
        let watch = state.watches.entry(key).or_insert_with(|| Watch {
            shard: shard.clone(),
            pause: self.first_pause,
            due: Due::At(due),
            subscribers: BTreeMap::new(),
        });
        watch.subscribers.insert(number, notify);
        let due = watch.due.instant();
        self.set_timer(&mut state, due);
        self.follow_activity(&mut state);
        Subscription(self.clone(), key, number)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The first multiple of `pause` that is at least half of it away.
    fn due_after(&self, pause: Duration) -> Instant {
        let earliest = (self.clock.elapsed(self.started) + pause / 2).as_micros() as u64;
        self.started + Duration::from_micros(earliest.next_multiple_of(pause.as_micros() as u64))
    }

    fn set_timer(self: &Arc<Self>, state: &mut State, due: Option<Instant>) {
        let Some(due) = due.filter(|&due| state.timer.is_none_or(|timer| due < timer)) else {
            return;
        };
        state.timer = Some(due);
        let (this, delay) = (self.clone(), due.saturating_duration_since(self.clock.instant()));
        self.executor.call_after(delay, Box::new(move || this.start_polls(due)));
    }

    /// Starts the polls that are due, when the timer that was set for `timer` fires.
    fn start_polls(self: &Arc<Self>, timer: Instant) {
        let (now, mut state) = (self.clock.instant().max(timer), self.lock());
        state.timer.take_if(|pending| *pending == timer);
        let due = state.watches.iter_mut().filter_map(|(key, watch)| {
            watch.due.instant().filter(|due| *due <= now)?;
            watch.due = Due::Polling;
            Some((*key, watch.shard.clone()))
        });
        for shards in Vec::from_iter(due).chunks(self.polls_per_call) {
            let (this, shards) = (self.clone(), shards.to_vec());
            self.executor.spawn_blocking(Box::new(move || {
                shards.iter().for_each(|(key, shard)| this.poll(*key, shard));
            }));
        }
        let next = state.watches.values().filter_map(|watch| watch.due.instant()).min();
        self.set_timer(&mut state, next);
    }

    fn poll(self: &Arc<Self>, key: Key, shard: &Shard) {
        let began = self.clock.instant();
        // After an error the subscribers read for themselves, and so report it.
        let is_idle = matches!(shard.has_grown(key.2), Ok(false));
        let mut state = self.lock();
        let may_rest = state.activity.as_ref().is_some_and(|it| !it.is_active(key.0, began));
        if !is_idle {
            let watch = state.watches.remove(&key);
            drop(state);
            watch
                .into_iter()
                .flat_map(|it| it.subscribers.into_values())
                .for_each(|notify| notify());
        } else if let Some(watch) = state.watches.get_mut(&key) {
            watch.pause = PAUSE_MAX.min(2 * watch.pause);
            watch.due = if may_rest { Due::Resting } else { Due::At(self.due_after(watch.pause)) };
            let due = watch.due.instant();
            self.set_timer(&mut state, due);
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let Self(watcher, key, number) = self;
        let watches = &mut watcher.lock().watches;
        if let Some(watch) = watches.get_mut(key) {
            watch.subscribers.remove(number);
            if watch.subscribers.is_empty() {
                watches.remove(key);
            }
        }
    }
}
