//! Completion markers. `_SUCCESS` is written in a period's directory once the job's watermark has
//! passed the period. What a marker lists always comes from the ledger of the job's objects.

mod barrier;
mod marker;
mod periods;
mod publisher;

pub(crate) use marker::{MARKER_NAME, Marker, MarkerWriter};
pub(crate) use periods::{Periods, list_new_objects};
pub(crate) use publisher::{Markers, journaled_frontier};
