//! A column's strings, which keep the dictionary of a stored batch so that a writer can handle
//! each repeated value once.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;

use bytes::Bytes;
use logferry_record::{SHORT_COPY_BYTES, append_start, append_starts};

use super::clear_for_reuse;

/// UTF-8 values, less than 2 GiB in all. Each is an *entry*, or has a code that picks one.
#[derive(Clone, Debug)]
pub(crate) struct Strings {
    /// Zero, then where each entry ends.
    offsets: Vec<u32>,
    data: Bytes,
    /// Every entry is picked, so the entries have the bounds of the values. Two may be equal.
    codes: Option<Vec<u32>>,
    text_bytes: usize,
}

impl Strings {
    pub fn plain(offsets: Vec<u32>, data: Bytes) -> Self {
        Self { offsets, text_bytes: data.len(), data, codes: None }
    }

    /// `codes` must pick every entry.
    pub fn coded(offsets: Vec<u32>, data: Bytes, codes: Vec<u32>) -> Self {
        let mut strings = Self { offsets, data, codes: Some(codes), text_bytes: 0 };
        strings.text_bytes = strings.lengths(0..strings.count()).map(|it| it as usize).sum();
        strings
    }

    pub fn count(&self) -> usize {
        self.codes.as_ref().map_or(self.entry_count(), Vec::len)
    }

    pub fn entry_count(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The length of all the values together.
    pub fn text_bytes(&self) -> usize {
        self.text_bytes
    }

    pub fn codes(&self) -> Option<&[u32]> {
        self.codes.as_deref()
    }

    /// Zero, then where each entry ends in [`Self::data`].
    pub fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    /// The entries, back to back.
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    #[inline]
    pub fn entry(&self, entry: usize) -> &[u8] {
        &self.data[self.offsets[entry] as usize..self.offsets[entry + 1] as usize]
    }

    #[inline]
    pub fn write_entry(&self, entry: usize, out: &mut Vec<u8>) {
        let (start, end) = (self.offsets[entry] as usize, self.offsets[entry + 1] as usize);
        append_start(&self.data[start..], end - start, out);
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.offsets.windows(2).map(|ends| &self.data[ends[0] as usize..ends[1] as usize])
    }

    /// The entry of the value at `index`.
    #[inline]
    pub fn entry_of(&self, index: usize) -> usize {
        self.codes.as_ref().map_or(index, |codes| codes[index] as usize)
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        self.entry(self.entry_of(index))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.range(0..self.count())
    }

    pub fn range(&self, range: Range<usize>) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        range.map(|index| self.get(index))
    }

    pub fn lengths(&self, range: Range<usize>) -> impl ExactSizeIterator<Item = u32> {
        let (offsets, codes) = (&self.offsets[..], self.codes());
        range.map(move |index| {
            let entry = codes.map_or(index, |codes| codes[index] as usize);
            offsets[entry + 1] - offsets[entry]
        })
    }

    /// Each value's id, given each entry's.
    pub fn map_entries<T: Copy>(&self, ids: Vec<T>) -> Vec<T> {
        match &self.codes {
            Some(codes) => codes.iter().map(|&code| ids[code as usize]).collect(),
            None => ids,
        }
    }

    /// Appends the values in `range`, back to back.
    pub fn write_text(&self, range: Range<usize>, out: &mut Vec<u8>) {
        let (offsets, data) = (&self.offsets[..], &self.data[..]);
        let Some(codes) = &self.codes else {
            let (start, end) = (offsets[range.start] as usize, offsets[range.end] as usize);
            return out.extend_from_slice(&data[start..end]);
        };
        // A small dictionary has no spare bytes after its entries, which a fast copy needs.
        let padded = (data.len() < 1024).then(|| [data, &[0; SHORT_COPY_BYTES]].concat());
        let data = padded.as_deref().unwrap_or(data);
        let values = codes[range].iter().map(|&code| {
            let (start, end) = (offsets[code as usize], offsets[code as usize + 1]);
            (&data[start as usize..], (end - start) as usize)
        });
        append_starts(values, self.text_bytes / codes.len().max(1), out);
    }

    /// The same values with no codes.
    pub fn to_plain(&self) -> Cow<'_, Self> {
        if self.codes.is_none() {
            return Cow::Borrowed(self);
        }
        let mut data = Vec::with_capacity(self.text_bytes + SHORT_COPY_BYTES);
        self.write_text(0..self.count(), &mut data);
        let ends = self.lengths(0..self.count()).scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        Cow::Owned(Self::plain([0].into_iter().chain(ends).collect(), data.into()))
    }

    pub(super) fn append(&mut self, other: &Self) {
        let entries = self.entry_count() as u32;
        if self.codes.is_some() || other.codes.is_some() {
            let codes = self.codes.get_or_insert_with(|| (0..entries).collect());
            match &other.codes {
                Some(theirs) => codes.extend(theirs.iter().map(|code| entries + code)),
                None => codes.extend(entries..entries + other.count() as u32),
            }
        }
        let start = self.data.len() as u32;
        self.offsets.extend(other.offsets[1..].iter().map(|end| start + end));
        self.change_data(|data| data.extend_from_slice(&other.data));
        self.text_bytes += other.text_bytes;
    }

    pub(super) fn clear(&mut self) {
        clear_for_reuse(&mut self.offsets);
        self.offsets.push(0);
        self.change_data(clear_for_reuse);
        (self.codes, self.text_bytes) = (None, 0);
    }

    fn change_data(&mut self, change: impl FnOnce(&mut Vec<u8>)) {
        // These bytes are not shared, so they move out and back without a copy.
        let mut data = Vec::from(mem::take(&mut self.data));
        change(&mut data);
        self.data = data.into();
    }
}
