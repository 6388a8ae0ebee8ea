//! What passes from `encode` through `compress` to `upload`, on one worker.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use logferry_home::TaskError;
use logferry_objects::{ObjectChunk, ShipPlan};
use logferry_record::Timestamp;
use timely::scheduling::Activator;

use crate::messages::Attempt;
use crate::prefetch::LeftOut;

/// A job begins no further object on a worker while this much waits there for its bucket.
const UPLOADS_MAX: usize = 16;
const UPLOAD_BYTES_MAX: u64 = 512 << 20;

/// A step in the making of a window's objects. Windows do not interleave.
pub struct WindowEvent(pub(crate) Event);

pub(crate) enum Event {
    Begin(WindowStart),
    Chunk(ObjectChunk),
    /// The permit for the object that the next chunk closes.
    Permit(UploadPermit),
    /// Fields of the window that went to the rest column.
    RestFields(BTreeSet<String>),
    /// The window cannot be completed.
    Failed(TaskError),
    /// Nothing more of it follows.
    End,
}

/// The attempt that the events up to the next `End` belong to.
pub(crate) struct WindowStart {
    pub attempt: Attempt,
    pub started: Timestamp,
    /// Absent if it could not be made, and then `Failed` follows.
    pub plan: Option<Arc<ShipPlan>>,
    /// The records of the cut that are in no object.
    pub left_out: LeftOut,
    /// Set downstream, so that no more of a failed attempt is encoded.
    pub is_cancelled: Rc<Cell<bool>>,
}

/// Bounds the objects of one job that are complete on a worker and not yet in the bucket.
#[derive(Clone)]
pub(super) struct UploadPermits {
    /// Their number and their bytes.
    in_use: Rc<Cell<(usize, u64)>>,
    on_release: Activator,
}

/// One object's share. It is given back when its upload has ended, or when the object is dropped.
pub(crate) struct UploadPermit(UploadPermits, u64);

impl UploadPermits {
    pub fn new(on_release: Activator) -> Self {
        Self { in_use: Rc::default(), on_release }
    }

    pub fn has_room(&self) -> bool {
        let (objects, bytes) = self.in_use.get();
        objects < UPLOADS_MAX && bytes < UPLOAD_BYTES_MAX
    }

    pub fn take(&self) -> UploadPermit {
        self.in_use.update(|(objects, bytes)| (objects + 1, bytes));
        UploadPermit(self.clone(), 0)
    }
}

impl UploadPermit {
    /// Counts the object's bytes, which are known only after compression.
    pub fn add_bytes(&mut self, more: u64) {
        self.1 += more;
        self.0.in_use.update(|(objects, bytes)| (objects, bytes + more));
    }
}

impl Drop for UploadPermit {
    fn drop(&mut self) {
        self.0.in_use.update(|(objects, bytes)| (objects - 1, bytes - self.1));
        self.0.on_release.activate();
    }
}
