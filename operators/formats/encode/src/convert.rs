//! Reads a value as a column's type, and says whether that kept all of it.
//!
//! Text and JSON literals are read alike, so `"200"` and `200` both fit an integer column.

use logferry_record::{Timestamp, parse_time};

use crate::settings::{ColumnType, Format};
use crate::text::write_real;

/// How well a value converts to a type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fit<T> {
    /// Without loss.
    Exact(T),
    /// Rounded to the type's precision, or without a spelling that may matter, as in `007`.
    Lossy(T),
    /// Not at all.
    Misfit,
}

impl<T: Copy> Fit<T> {
    fn of(value: T, same: bool) -> Self {
        if same { Self::Exact(value) } else { Self::Lossy(value) }
    }

    /// A misfit unless the value is `allowed`.
    #[inline]
    pub fn filter(self, allowed: impl Fn(T) -> bool) -> Self {
        match self {
            Self::Exact(value) | Self::Lossy(value) if allowed(value) => self,
            _ => Self::Misfit,
        }
    }
}

/// Reads `true` and `false` in any case, and `1` and `0`, as 1 and 0.
pub(crate) fn boolean(text: &[u8]) -> Fit<i64> {
    match text.trim_ascii() {
        word if word.eq_ignore_ascii_case(b"true") => Fit::Exact(1),
        word if word.eq_ignore_ascii_case(b"false") => Fit::Exact(0),
        b"1" => Fit::Lossy(1),
        b"0" => Fit::Lossy(0),
        _ => Fit::Misfit,
    }
}

/// Reads any decimal number that is whole, such as `12`, `12.0` or `1.2e1`.
#[inline]
pub(crate) fn integer(text: &[u8]) -> Fit<i64> {
    if let [b'1'..=b'9', ..] | [b'0'] = text
        && text.len() <= 18
        && text.iter().all(u8::is_ascii_digit)
    {
        return Fit::Exact(text.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')));
    }
    let Some(number) = Decimal::parse(text) else { return Fit::Misfit };
    number.to_integer().map_or(Fit::Misfit, |value| Fit::of(value, !number.padded))
}

/// Reads a time as microseconds, rounded down.
#[inline]
pub(crate) fn timestamp(text: &[u8]) -> Fit<i64> {
    microseconds(parse_time(text.trim_ascii()))
}

/// What a column holds for a time that has been read.
#[inline]
pub(crate) fn microseconds(time: Option<Timestamp>) -> Fit<i64> {
    let Some(time) = time else { return Fit::Misfit };
    let fit = Fit::of(time.nanos().div_euclid(1000), time.nanos() % 1000 == 0);
    // Rounding down must not leave the range of nanoseconds, in which readers hold times.
    fit.filter(|micros| micros >= i64::MIN / 1000)
}

/// Whether `format` can store this time. ORC's readers take a second off a negative time that has
/// a millisecond or more of fraction. In the last second of 1969 the stored second would have to
/// be zero, which is not negative.
#[inline]
pub(crate) fn can_store(micros: i64, format: Format) -> bool {
    format != Format::Orc || !(-999_000..0).contains(&micros)
}

/// Reads a value of a type that a table holds as integers.
#[inline]
pub(crate) fn to_integer(text: &[u8], kind: ColumnType, format: Format) -> Fit<i64> {
    match kind {
        ColumnType::Boolean => boolean(text),
        ColumnType::Int32 => integer(text).filter(|wide| i32::try_from(wide).is_ok()),
        ColumnType::Timestamp => timestamp(text).filter(|time| can_store(time, format)),
        _ => integer(text),
    }
}

/// Reads a finite decimal number as the nearest float or double. A number that overflows or
/// vanishes is a misfit, and so is an integer that would become another one.
#[inline]
pub(crate) fn real(text: &[u8], kind: ColumnType) -> Fit<f64> {
    let Some(number) = Decimal::parse(text) else { return Fit::Misfit };
    if kind == ColumnType::Double
        && let Some(value) = number.to_short_double()
    {
        return Fit::of(value, !number.padded);
    }
    let spelled = str::from_utf8(text.trim_ascii()).unwrap_or_default();
    let (value, safe_digits) = match kind {
        ColumnType::Float => (spelled.parse::<f32>().map(f64::from), f32::DIGITS),
        _ => (spelled.parse::<f64>(), f64::DIGITS),
    };
    let Ok(value) = value else { return Fit::Misfit };
    if number.exponent.is_none() && number.digit_count() <= safe_digits as usize {
        return Fit::of(value, !number.padded);
    }
    if !value.is_finite() || (value == 0.0 && number.significant().is_some()) {
        return Fit::Misfit;
    }
    let equals = |text: &[u8]| Decimal::parse(text).is_some_and(|other| other.equals(&number));
    if number.exponent.is_none() && number.fraction.is_empty() {
        return Fit::of(value, !number.padded).filter(|_| equals(format!("{value:.0}").as_bytes()));
    }
    let mut shortest = Vec::with_capacity(24);
    write_real(value, kind, &mut shortest);
    Fit::of(value, !number.padded && equals(&shortest))
}

/// A decimal number, taken apart but not rounded.
#[derive(Debug)]
pub(crate) struct Decimal<'a> {
    negative: bool,
    whole: &'a [u8],
    pub fraction: &'a [u8],
    pub exponent: Option<i32>,
    /// Whether it has a plus sign, leading zeros or spaces, as codes and telephone numbers do.
    pub padded: bool,
}

#[inline]
fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

impl<'a> Decimal<'a> {
    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (sign, unsigned) = match text.trim_ascii() {
            [sign @ (b'-' | b'+'), unsigned @ ..] => (Some(*sign), unsigned),
            unsigned => (None, unsigned),
        };
        let (whole, after) = split_digits(unsigned);
        let (fraction, after) = after.strip_prefix(b".").map_or((&[][..], after), split_digits);
        let exponent = match after {
            [] => None,
            [b'e' | b'E', exponent @ ..] => Some(str::from_utf8(exponent).ok()?.parse().ok()?),
            _ => return None,
        };
        let padded = sign == Some(b'+')
            || matches!(whole, [b'0', _, ..])
            || text.trim_ascii().len() != text.len();
        let number = Self { negative: sign == Some(b'-'), whole, fraction, exponent, padded };
        (number.digit_count() > 0).then_some(number)
    }

    pub fn digit_count(&self) -> usize {
        self.whole.len() + self.fraction.len()
    }

    /// The digits between the outer zeros, and the power of ten of the last. `None` for zero.
    fn significant(&self) -> Option<(impl Iterator<Item = u8>, i64)> {
        let digits = self.whole.iter().chain(self.fraction).map(|digit| digit - b'0');
        let leading = digits.clone().position(|digit| digit != 0)?;
        let trailing = digits.clone().rev().position(|digit| digit != 0)?;
        let power = i64::from(self.exponent.unwrap_or(0)) - self.fraction.len() as i64;
        Some((digits.take(self.digit_count() - trailing).skip(leading), power + trailing as i64))
    }

    /// Whether the magnitudes are equal.
    fn equals(&self, other: &Decimal<'_>) -> bool {
        match (self.significant(), other.significant()) {
            (Some(ours), Some(theirs)) => ours.1 == theirs.1 && ours.0.eq(theirs.0),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        }
    }

    /// With few digits, they and their scale are exact as doubles, so one division rounds rightly.
    #[inline]
    fn to_short_double(&self) -> Option<f64> {
        (self.exponent.is_none() && self.digit_count() <= f64::DIGITS as usize).then(|| {
            let append = |sum: i64, digit: &u8| sum * 10 + i64::from(digit - b'0');
            let digits = self.fraction.iter().fold(self.whole.iter().fold(0, append), append);
            let magnitude = digits as f64 / 10i64.pow(self.fraction.len() as u32) as f64;
            if self.negative { -magnitude } else { magnitude }
        })
    }

    fn to_integer(&self) -> Option<i64> {
        let Some((mut digits, power)) = self.significant() else { return Some(0) };
        let digits =
            digits.try_fold(0u64, |sum, digit| sum.checked_mul(10)?.checked_add(digit.into()))?;
        let magnitude = i128::from(digits.checked_mul(10u64.checked_pow(power.try_into().ok()?)?)?);
        if self.negative { -magnitude } else { magnitude }.try_into().ok()
    }
}

#[test]
fn short_decimals_are_the_doubles_that_the_standard_library_reads() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..20_000 {
        let mut text: String = (0..rng.usize(1..=17)).map(|_| rng.digit(10)).collect();
        text.insert(rng.usize(..=text.len()), '.');
        text.insert_str(0, if rng.bool() { "-" } else { "" });
        if let Fit::Exact(value) | Fit::Lossy(value) = real(text.as_bytes(), ColumnType::Double) {
            assert_eq!(value.to_bits(), text.parse::<f64>().unwrap().to_bits(), "{text}");
        } else {
            assert!(text.len() > 16, "{text}");
        }
    }
}
