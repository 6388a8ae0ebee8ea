//! One record's fields between a parser and the batch. They borrow from the input where they can
//! and share one buffer otherwise, so a record costs no allocation.

use std::borrow::Cow;

use logferry_record::{Kind, Value, find_named, find_nested};

/// A key or a value.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Span<'a> {
    /// Bytes that can be used as they stand.
    Borrowed(&'a [u8]),
    /// A range of [`Fields::scratch`], for text that had to be unescaped or joined.
    Rewritten(u32, u32),
}

impl<'a> Span<'a> {
    /// What has been added to `scratch` since it had the length `start`.
    #[inline]
    pub fn since(start: usize, scratch: &[u8]) -> Self {
        Self::Rewritten(start as u32, scratch.len() as u32)
    }

    #[inline]
    pub fn part(self, start: usize, end: usize) -> Self {
        match self {
            Self::Borrowed(bytes) => Self::Borrowed(&bytes[start..end]),
            Self::Rewritten(base, _) => Self::Rewritten(base + start as u32, base + end as u32),
        }
    }

    /// Adds its bytes to `scratch`.
    #[inline]
    pub fn copy_to_end(self, scratch: &mut Vec<u8>) {
        match self {
            Self::Borrowed(bytes) => scratch.extend_from_slice(bytes),
            Self::Rewritten(start, end) => scratch.extend_from_within(start as usize..end as usize),
        }
    }

    #[inline(always)]
    pub fn bytes(self, scratch: &'a [u8]) -> &'a [u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Rewritten(start, end) => &scratch[start as usize..end as usize],
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Field<'a> {
    pub key: Span<'a>,
    pub value: Span<'a>,
    pub kind: Kind,
}

impl<'a> Field<'a> {
    #[inline(always)]
    pub fn resolve(&self, scratch: &'a [u8]) -> (&'a [u8], Value<'a>) {
        (self.key.bytes(scratch), Value { kind: self.kind, bytes: self.value.bytes(scratch) })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Fields<'a> {
    pub list: Vec<Field<'a>>,
    pub scratch: Vec<u8>,
}

impl<'a> Fields<'a> {
    #[inline]
    pub fn clear(&mut self) {
        self.list.clear();
        self.scratch.clear();
    }

    /// No fields, with the same buffers, for text of another lifetime.
    #[inline]
    pub fn recycle<'other>(mut self) -> Fields<'other> {
        self.clear();
        // Collecting a vector's own iterator reuses its allocation.
        let list = self.list.into_iter().map(|_| unreachable!("the list is empty")).collect();
        Fields { list, scratch: self.scratch }
    }

    #[inline]
    pub fn push(&mut self, key: &'a str, value: Span<'a>, kind: Kind) {
        self.list.push(Field { key: Span::Borrowed(key.as_bytes()), value, kind });
    }

    #[inline]
    pub fn push_text(&mut self, key: &'a str, value: &'a [u8]) {
        self.push(key, Span::Borrowed(value), Kind::Text);
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Value<'_>)> {
        self.list.iter().map(|field| field.resolve(&self.scratch))
    }

    /// What `take` makes of each field, or `None` if a key is not UTF-8.
    pub fn map<T>(&self, mut take: impl FnMut(&str, Value<'_>) -> T) -> Option<Vec<T>> {
        self.iter().map(|(key, value)| Some(take(str::from_utf8(key).ok()?, value))).collect()
    }

    /// The value of the field, or at the dotted path, that a setting names.
    #[inline]
    pub fn get(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        let keyed = self.list.iter().map(|field| (field.key.bytes(&self.scratch), field));
        match find_named(keyed, name) {
            Some(field) => Some(Cow::Borrowed(field.value.bytes(&self.scratch))),
            None => find_nested(name, |key| find_named(self.iter(), key)),
        }
    }
}
