//! Merges shipped objects into one, with every row once, unchanged and in the order of the objects.
//!
//! Most of the work on a small object is fetching and opening it. So groups of them are read in the
//! background, a few groups ahead, while the caller's thread encodes. Time is linear in the input,
//! and memory does not depend on it.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use futures::future::maybe_done;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use logferry_encode::{Content, Rows};
use logferry_runtime::runtime;

use crate::object_reader::{Input, MergeError, SMALL_OBJECT_BYTES};
use crate::object_writer::{ObjectWriter, Written};
use crate::plan::ShipPlan;

const GROUPS_AHEAD: usize = 2;
const GROUP_OBJECTS_MAX: usize = 64;
const FETCHES_AT_ONCE: usize = 16;

impl ShipPlan {
    /// Whether the objects of both can be merged into one of either.
    pub fn can_merge_with(&self, other: &ShipPlan) -> bool {
        self.encoding.has_same_rows(&other.encoding)
    }
}

/// Writes the rows of `inputs` as one object of `output`, which each of them
/// [can merge with](ShipPlan::can_merge_with). `on_read` is told of each input that has been read,
/// and can stop the merge. It blocks, so it must run outside Tokio.
pub fn merge(
    inputs: &[Input],
    output: &ShipPlan,
    memory_bytes: usize,
    on_read: &dyn Fn(&Input) -> ControlFlow<()>,
) -> Result<Written, MergeError> {
    if let Some(other) = inputs.iter().find(|input| !input.plan.can_merge_with(output)) {
        return Err(MergeError::Encode(format!("{} has other columns", other.url())));
    }
    let mut writer = ObjectWriter::new(output, memory_bytes / 2)?;
    // A group is held both as it is stored and as rows.
    let group_bytes = memory_bytes / 4 / (GROUPS_AHEAD + 1);
    let (mut groups, mut reads) = (groups(inputs, group_bytes as u64), VecDeque::new());
    loop {
        for group in groups.by_ref().take(GROUPS_AHEAD + 1 - reads.len()) {
            let owned = group.to_vec();
            let read = output.bucket.run_blocking(move || read_group(&owned, group_bytes));
            let mut read = Box::pin(maybe_done(read));
            // The first poll starts it.
            read.as_mut().now_or_never();
            reads.push_back((group, read));
        }
        let Some((group, mut read)) = reads.pop_front() else { return writer.finish() };
        runtime().block_on(read.as_mut());
        let objects = read.as_mut().take_output().expect("the read has ended")??;
        for (input, object) in group.iter().zip(objects) {
            match object {
                ReadAhead::Rows(pieces) => pieces.iter().try_for_each(|rows| writer.push(rows))?,
                ReadAhead::Stored(content) => input.read(&content, |rows| writer.push(&rows))?,
            }
            if on_read(input).is_break() {
                return Err(MergeError::Stopped);
            }
        }
    }
}

/// Runs of small objects within `bytes_max`, and each other object alone.
fn groups(mut inputs: &[Input], bytes_max: u64) -> impl Iterator<Item = &[Input]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let small = inputs.iter().take(GROUP_OBJECTS_MAX).take_while(|input| {
            bytes += input.object.bytes;
            input.object.bytes <= SMALL_OBJECT_BYTES && bytes <= bytes_max
        });
        let group;
        (group, inputs) = inputs.split_at_checked(small.count().max(1))?;
        Some(group)
    })
}

enum ReadAhead {
    Rows(Vec<Rows>),
    /// Its rows would not fit in memory, so they are read as they are written.
    Stored(Content),
}

fn read_group(group: &[Input], bytes_max: usize) -> Result<Vec<ReadAhead>, MergeError> {
    let fetches = stream::iter(group).map(Input::fetch).buffered(FETCHES_AT_ONCE);
    let contents: Vec<Content> = runtime().block_on(fetches.try_collect())?;
    let mut room = Some(bytes_max);
    let read = group.iter().zip(contents).map(|(input, content)| {
        if room.is_none() || input.object.bytes > SMALL_OBJECT_BYTES {
            return Ok(ReadAhead::Stored(content));
        }
        let mut pieces = Vec::new();
        let read = input.read(&content, |rows| {
            room = room.and_then(|room| room.checked_sub(rows.bytes()));
            pieces.push(rows);
            room.map(drop).ok_or(MergeError::Stopped)
        });
        match read {
            Err(MergeError::Stopped) => Ok(ReadAhead::Stored(content)),
            read => read.map(|()| ReadAhead::Rows(pieces)),
        }
    });
    read.collect()
}
