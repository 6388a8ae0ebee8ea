//! Follows the activity notes of a home in a bucket, so that idle shards need no polls.
//!
//! The home's note is read once a second. When it has changed, so are those of the logstores that
//! are watched, and the shards of each that has changed are polled for a while. The others rest. In
//! case a writer could not change the notes, one resting shard is polled now and then, each in turn.
//! So an idle process makes the same number of requests for any number of shards and jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use logferry_home::{ACTIVE_FOR, HomeError, Id};

use super::{Due, Key, PAUSE_MAX, ShardWatcher, State};

/// The pause between two polls of resting shards.
const SWEEP_PAUSE: Duration = Duration::from_secs(5);

/// What the notes have shown.
#[derive(Default)]
pub(super) struct Activity {
    /// Whether a round is under way or its timer is set.
    is_followed: bool,
    home: Note,
    logstores: BTreeMap<Id, LogstoreActivity>,
    /// The resting shard that was polled last, and when the next one is due.
    swept: Option<Key>,
    next_sweep: Option<Instant>,
}

/// A note as it was last read.
#[derive(Default)]
struct Note(Option<Vec<u8>>);

#[derive(Default)]
struct LogstoreActivity {
    note: Note,
    /// Whether a read of `note` has begun since the home's note last changed.
    is_current: bool,
    is_being_read: bool,
    active_until: Option<Instant>,
}

impl Note {
    /// Takes in a read, and says whether the note may have changed.
    fn update(&mut self, read: Result<Option<impl AsRef<[u8]>>, HomeError>) -> bool {
        let Ok(content) = read.map(|it| it.map(|it| it.as_ref().to_vec())) else { return true };
        std::mem::replace(&mut self.0, content) != self.0
    }
}

impl Activity {
    /// Whether a shard of `logstore` may get an entry, with no change of the notes, that a poll which
    /// began at `began` could not see.
    pub fn is_active(&self, logstore: Id, began: Instant) -> bool {
        let until = self.logstores.get(&logstore).and_then(|it| it.active_until);
        until.is_some_and(|until| began < until)
    }
}

impl ShardWatcher {
    /// Sets the timer of the next round, unless there is one already.
    pub(super) fn follow_activity(self: &Arc<Self>, state: &mut State) {
        if let Some(activity) = state.activity.as_mut().filter(|it| !it.is_followed) {
            activity.is_followed = true;
            let delay = self.due_after(PAUSE_MAX).saturating_duration_since(self.clock.instant());
            let this = self.clone();
            let start =
                move || this.executor.clone().spawn_blocking(Box::new(move || this.round()));
            self.executor.call_after(delay, Box::new(start));
        }
    }

    fn round(self: &Arc<Self>) {
        let read = self.home.activity(None);
        let mut state = self.lock();
        let watched = BTreeSet::from_iter(state.watches.keys().map(|key| key.0));
        let Some(activity) = &mut state.activity else { return };
        let has_changed = activity.home.update(read);
        activity.logstores.retain(|id, it| it.is_being_read || watched.contains(id));
        activity.logstores.values_mut().for_each(|it| it.is_current &= !has_changed);
        for &id in &watched {
            let logstore = activity.logstores.entry(id).or_default();
            if !logstore.is_current && !logstore.is_being_read {
                (logstore.is_current, logstore.is_being_read) = (true, true);
                let this = self.clone();
                self.executor.spawn_blocking(Box::new(move || this.read_logstore_note(id)));
            }
        }
        activity.is_followed = false;
        self.sweep(&mut state);
        if !watched.is_empty() {
            self.follow_activity(&mut state);
        }
    }

    fn read_logstore_note(self: &Arc<Self>, id: Id) {
        let read = self.home.activity(Some(id));
        let (now, mut state) = (self.clock.instant(), self.lock());
        let Some(logstore) = state.activity.as_mut().and_then(|it| it.logstores.get_mut(&id))
        else {
            return;
        };
        logstore.is_being_read = false;
        logstore.is_current &= read.is_ok();
        // After an error the shards are polled too, and so their readers report it.
        if logstore.note.update(read) {
            logstore.active_until = Some(now + ACTIVE_FOR);
            for (_, watch) in state.watches.iter_mut().filter(|(key, _)| key.0 == id) {
                if watch.due == Due::Resting {
                    (watch.due, watch.pause) = (Due::At(now), self.first_pause);
                }
            }
            self.set_timer(&mut state, Some(now));
        }
    }

    /// Polls the next resting shard, if that is due.
    fn sweep(self: &Arc<Self>, state: &mut State) {
        let (now, Some(activity)) = (self.clock.instant(), &mut state.activity) else { return };
        if now < *activity.next_sweep.get_or_insert(now + SWEEP_PAUSE) {
            return;
        }
        let after = activity.swept.map_or(Bound::Unbounded, Bound::Excluded);
        let mut in_turn = state.watches.range((after, Bound::Unbounded)).chain(&state.watches);
        let next = in_turn.find(|(_, watch)| watch.due == Due::Resting).map(|(key, _)| *key);
        (activity.swept, activity.next_sweep) = (next, Some(now + SWEEP_PAUSE));
        if let Some(watch) = next.and_then(|key| state.watches.get_mut(&key)) {
            watch.due = Due::At(now);
            self.set_timer(state, Some(now));
        }
    }
}
