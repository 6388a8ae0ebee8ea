//! How far a read has come. Positions are stored in journals, so their serde form is permanent.

use std::cell::RefCell;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use crate::formats::Syntax;
use crate::formats::containers::OpenLines;

/// A point between two records. It counts decompressed bytes, so it holds for a file that is
/// compressed later.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadPosition {
    /// The bytes before it.
    pub offset: u64,
    /// The line ends before it.
    pub line: u64,
    /// XXH3-64 of up to 4 KiB just before it.
    pub checksum: u64,
    #[serde(deserialize_with = "read_layout")]
    pub(crate) layout: Arc<Layout>,
}

fn read_layout<'de, D: Deserializer<'de>>(stored: D) -> Result<Arc<Layout>, D::Error> {
    Layout::deserialize(stored).map(Layout::shared)
}

impl Default for ReadPosition {
    fn default() -> Self {
        Self { offset: 0, line: 0, checksum: 0, layout: Layout::default().shared() }
    }
}

impl ReadPosition {
    /// How many bytes before it the checksum covers.
    pub const CHECKED_BYTES: usize = 4096;

    /// Whether it holds lines of a container's log that were read, and are not records yet.
    pub fn has_open_lines(&self) -> bool {
        !self.layout.open.is_empty()
    }

    /// Forgets them, once they are stored or have gone on to the next file.
    pub fn drop_open_lines(&mut self) {
        if self.has_open_lines() {
            Arc::make_mut(&mut self.layout).open = OpenLines::default();
        }
    }

    /// The start of the file that follows this position in a rotated log.
    pub fn start_of_next_file(&self) -> Self {
        let layout = Layout { open: self.layout.open.for_next_file(), ..Layout::default() };
        Self { layout: layout.into(), ..Self::default() }
    }
}

/// What the text before a position means for the rest. A resumed read does not look there again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// The encoding that a byte-order mark named.
    pub mark: Option<String>,
    /// Whether a carriage return alone ends a line.
    pub carriage_returns: bool,
    pub syntax: Syntax,
    #[serde(default, skip_serializing_if = "OpenLines::is_empty")]
    pub open: OpenLines,
}

impl Layout {
    /// A job keeps a position for each of its files, and most are laid out like the one before.
    pub fn shared(self) -> Arc<Self> {
        thread_local!(static LAST: RefCell<Arc<Layout>> = RefCell::default());
        if !self.open.is_empty() {
            return self.into();
        }
        LAST.with_borrow_mut(|last| {
            if **last != self {
                *last = self.into();
            }
            last.clone()
        })
    }
}
