//! Object keys, the partitions that they name, and the periods that those cover.
//!
//! A key depends only on the settings, the window and the records. It never depends on the clock
//! or on the memory at hand, so a window that is redone lands on the same keys.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod calendar;
mod escape;
mod field;
mod layout;
mod partitioner;
mod pattern;
mod rows;
mod sorter;
mod split;

pub use layout::{DIGITS_MAX, DirectoryKey, Layout, LayoutSpec, Partition, PartitionTime, Period};
pub use partitioner::partitions_of;
pub use split::{Split, SplitError, Splitter};
