//! The record model, and the columnar batch in which records are stored and moved.
//!
//! A batch gives back exactly what was put in: record order, field order, repeated keys, each
//! value's kind and bytes, and times to the nanosecond.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod batch;
mod builder;
mod codec;
mod compare;
mod copy;
mod event_times;
mod ids;
mod lookup;
mod members;
mod model;
mod routing;
mod rule_counts;
mod setting;
mod time;
mod time_forms;
mod zone;

pub use batch::{Batch, Column, Fields, Group, Record};
pub use builder::BatchBuilder;
pub use codec::{BatchError, BatchSize, StoredBatch};
pub use compare::is_same;
pub use copy::{SHORT_COPY_BYTES, append_start, append_starts};
pub use event_times::EventTimes;
pub use ids::{Cursor, HashKey, HashRange, ShardId};
pub use lookup::{find_named, find_nested, json_text};
pub use members::Members;
pub use model::{Kind, Origin, Value, reserved};
pub use routing::Routing;
pub use rule_counts::{Rule, RuleCount, RuleCounts};
pub use setting::SettingError;
pub use time::Timestamp;
pub use time_forms::{TimeParser, parse_time, parse_time_in};
pub use zone::Zone;
