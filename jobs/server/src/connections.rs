//! Limits on open connections, by number and by the memory of their buffers.
//!
//! A connection is *active* while it has an authenticated request in progress, and the budget of
//! bytes in flight then covers it. Otherwise it is *idle*, whatever it is sending. When a new
//! connection does not fit, the one that has been idle longest is closed. So clients without a key
//! can neither fill the memory nor keep others out, and an accepted request is never cut off.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::error::ApiError;
use crate::fresh::lock;
use crate::limits::HEAD_BYTES_MAX;

/// What an idle connection counts for: its buffers, and its state in HTTP and TLS.
const KEPT_ALIVE_BYTES: usize = 32 << 10;
/// Until it has shown a key, it also counts for the longest head that it may be sending, in a
/// buffer that grows by doubling.
const ANONYMOUS_BYTES: usize = KEPT_ALIVE_BYTES + 2 * HEAD_BYTES_MAX;
const IDLE_BYTES_MIN: usize = 64 * ANONYMOUS_BYTES;
/// The time that a connection always gets to send a request.
const GRACE: Duration = Duration::from_millis(500);
const ROOM_POLL: Duration = Duration::from_millis(10);

pub(crate) struct Connections {
    count_max: usize,
    idle_bytes_max: usize,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    active: usize,
    /// By a serial number, so the first has been idle longest.
    idle: BTreeMap<u64, Idle>,
    idle_bytes: usize,
    next_serial: u64,
}

struct Idle {
    since: Instant,
    bytes: usize,
    evicted: Arc<Notify>,
}

/// One open connection's place in the table, given up when dropped.
pub(crate) struct Slot {
    connections: Arc<Connections>,
    state: Mutex<SlotState>,
    evicted: Arc<Notify>,
}

enum SlotState {
    Idle {
        serial: u64,
    },
    /// A pipelined request can begin before the reply to the last one has been sent.
    Active {
        requests: usize,
    },
}

/// Keeps a connection active until it is dropped.
pub(crate) struct ActiveRequest(Arc<Slot>);

impl Table {
    fn add_idle(&mut self, bytes: usize, evicted: &Arc<Notify>) -> SlotState {
        self.next_serial += 1;
        self.idle_bytes += bytes;
        let idle = Idle { since: Instant::now(), bytes, evicted: evicted.clone() };
        self.idle.insert(self.next_serial, idle);
        SlotState::Idle { serial: self.next_serial }
    }

    fn remove_idle(&mut self, serial: u64) -> Option<Idle> {
        self.idle.remove(&serial).inspect(|idle| self.idle_bytes -= idle.bytes)
    }
}

impl Connections {
    pub fn new(count_max: usize, idle_bytes_max: usize) -> Arc<Self> {
        let idle_bytes_max = idle_bytes_max.max(IDLE_BYTES_MIN);
        Arc::new(Self { count_max, idle_bytes_max, table: Mutex::default() })
    }

    /// Waits until there is room for a connection that has just been accepted.
    pub async fn admit(self: &Arc<Self>) -> Arc<Slot> {
        loop {
            if let Some(slot) = self.try_admit() {
                return slot.into();
            }
            sleep(ROOM_POLL).await;
        }
    }

    fn try_admit(self: &Arc<Self>) -> Option<Slot> {
        let mut table = lock(&self.table);
        while table.active + table.idle.len() >= self.count_max
            || table.idle_bytes + ANONYMOUS_BYTES > self.idle_bytes_max
        {
            let oldest = table.idle.first_key_value();
            let (&serial, _) = oldest.filter(|(_, idle)| idle.since.elapsed() >= GRACE)?;
            table.remove_idle(serial)?.evicted.notify_one();
        }
        let evicted = Arc::default();
        let state = table.add_idle(ANONYMOUS_BYTES, &evicted).into();
        Some(Slot { connections: self.clone(), state, evicted })
    }
}

impl Slot {
    /// Completes when the connection must be closed to make room.
    pub async fn evicted(&self) {
        self.evicted.notified().await;
    }

    /// Fails if the connection is being closed, so that nothing is stored without a reply.
    pub fn activate(self: &Arc<Self>) -> Result<ActiveRequest, ApiError> {
        let mut state = lock(&self.state);
        match *state {
            SlotState::Active { ref mut requests } => *requests += 1,
            SlotState::Idle { serial } => {
                let mut table = lock(&self.connections.table);
                let closed = || ApiError::busy("there are too many connections; send it again");
                table.remove_idle(serial).ok_or_else(closed)?;
                table.active += 1;
                *state = SlotState::Active { requests: 1 };
            }
        }
        Ok(ActiveRequest(self.clone()))
    }
}

impl Drop for ActiveRequest {
    fn drop(&mut self) {
        let Slot { connections, state, evicted } = &*self.0;
        match &mut *lock(state) {
            SlotState::Active { requests: requests @ 2.. } => *requests -= 1,
            state => {
                let mut table = lock(&connections.table);
                table.active -= 1;
                *state = table.add_idle(KEPT_ALIVE_BYTES, evicted);
            }
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let SlotState::Idle { serial } = *lock(&self.state) {
            lock(&self.connections.table).remove_idle(serial);
        }
    }
}
