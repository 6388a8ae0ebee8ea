//! The least and greatest of a column's values, by which readers skip parts of a file. A bound is
//! never too tight.

use std::ops::Range;

use crate::table::Values;

/// No format is given a longer string as a bound.
pub(crate) const STRING_BYTES_MAX: usize = 1024;

#[derive(Default)]
pub(crate) struct Bounds {
    pub integers: Option<(i64, i64)>,
    reals: Option<(f64, f64)>,
    /// Cut to one byte more than [`STRING_BYTES_MAX`], which keeps their order.
    strings: Option<(Vec<u8>, Vec<u8>)>,
}

/// One end of a range of strings.
pub(crate) struct StringBound {
    pub text: String,
    /// Whether it is a value itself, and does not only lie beyond them all.
    pub is_exact: bool,
}

/// The least and the greatest of some ranges.
fn span<T: PartialOrd>(ranges: impl Iterator<Item = (T, T)>) -> Option<(T, T)> {
    ranges.reduce(|(least, most), (low, high)| {
        (if low < least { low } else { least }, if high > most { high } else { most })
    })
}

/// The leading word orders texts as their bytes do, and nearly always decides with no call.
#[inline]
pub(crate) fn sort_key(text: &[u8]) -> (u64, &[u8]) {
    let short = || (0..8).fold(0, |word, at| word << 8 | u64::from(*text.get(at).unwrap_or(&0)));
    (text.first_chunk().copied().map_or_else(short, u64::from_be_bytes), text)
}

impl Bounds {
    pub fn of(values: &Values) -> Self {
        Self::of_range(values, 0..values.count())
    }

    pub fn of_range(values: &Values, range: Range<usize>) -> Self {
        match values {
            Values::Integers(all) => {
                Self { integers: span(all[range].iter().map(|&it| (it, it))), ..Self::default() }
            }
            Values::Reals(all) => {
                Self { reals: span(all[range].iter().map(|&it| (it, it))), ..Self::default() }
            }
            Values::Strings(all) => Self::of_strings(all.range(range)),
        }
    }

    pub fn of_strings<'a>(all: impl Iterator<Item = &'a [u8]>) -> Self {
        let cut = |text: &[u8]| text[..text.len().min(STRING_BYTES_MAX + 1)].to_vec();
        let strings = span(all.map(sort_key).map(|text| (text, text)));
        let strings = strings.map(|((_, least), (_, most))| (cut(least), cut(most)));
        Self { strings, ..Self::default() }
    }

    pub fn merge(&mut self, other: Self) {
        self.integers = span(self.integers.into_iter().chain(other.integers));
        self.reals = span(self.reals.into_iter().chain(other.reals));
        self.strings = span(self.strings.take().into_iter().chain(other.strings));
    }

    /// Some readers put -0 before 0, so a zero bound takes the sign that covers both.
    pub fn reals(&self) -> Option<(f64, f64)> {
        let (least, most) = self.reals?;
        Some((if least == 0.0 { -0.0 } else { least }, if most == 0.0 { 0.0 } else { most }))
    }

    /// Bounds of about `bytes_max` at most; `None` if no string that short lies above the values.
    pub fn strings(&self, bytes_max: usize) -> Option<(StringBound, StringBound)> {
        let start = |whole: &[u8]| {
            let cut = &whole[..whole.len().min(bytes_max)];
            let text = cut.utf8_chunks().next().map_or("", |chunk| chunk.valid()).to_owned();
            StringBound { text, is_exact: whole.len() <= bytes_max }
        };
        let (least, most) = self.strings.as_ref()?;
        let mut most = start(most);
        if !most.is_exact {
            let raised = loop {
                if let Some(next) = (most.text.pop()?..=char::MAX).nth(1) {
                    break next;
                }
            };
            most.text.push(raised);
        }
        Some((start(least), most))
    }
}
