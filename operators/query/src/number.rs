//! Decimal numbers, whether they were sent as JSON or as text. Comparison is exact at any length,
//! so two ids of twenty digits are never taken for each other.

use std::cmp::Ordering;
use std::fmt;

/// Integers of this many digits are exact as `f64`.
const EXACT_DIGITS: usize = 15;

/// A number in a query.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Number {
    text: String,
    nearest: f64,
}

/// The nearest `f64`, if `text` is a decimal number and nothing else.
#[inline]
pub(crate) fn parse_number(text: &[u8]) -> Option<f64> {
    if (1..=EXACT_DIGITS).contains(&text.len()) && text.iter().all(u8::is_ascii_digit) {
        return Some(text.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')) as f64);
    }
    // The standard parser also takes "inf" and "NaN".
    let is_decimal =
        text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E'));
    is_decimal.then(|| str::from_utf8(text).ok()?.parse().ok())?
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        parse_number(text.as_bytes()).map(|nearest| Self { text: text.to_owned(), nearest })
    }

    /// How the number `text`, whose nearest `f64` is `nearest`, compares with this one.
    #[inline]
    pub fn order_of(&self, text: &[u8], nearest: f64) -> Ordering {
        match nearest.partial_cmp(&self.nearest) {
            Some(Ordering::Equal) | None if text == self.text.as_bytes() => Ordering::Equal,
            Some(Ordering::Equal) | None => compare_exactly(text, self.text.as_bytes()),
            Some(order) => order,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn compare_exactly(a: &[u8], b: &[u8]) -> Ordering {
    let ((a_sign, a_size), (b_sign, b_size)) = (normalise(a), normalise(b));
    a_sign.cmp(&b_sign).then(if a_sign < 0 { b_size.cmp(&a_size) } else { a_size.cmp(&b_size) })
}

/// The sign, the power of ten of the first significant digit, and the significant digits.
fn normalise(text: &[u8]) -> (i8, (i64, Vec<u8>)) {
    let mut parts = text.splitn(2, |byte| byte.eq_ignore_ascii_case(&b'e'));
    let (mantissa, exponent) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let digits = |text: &[u8]| Vec::from_iter(text.iter().copied().filter(u8::is_ascii_digit));
    let sign = |text: &[u8]| if text.starts_with(b"-") { -1 } else { 1 };

    let all = digits(mantissa);
    let is_significant = |digit: &u8| *digit != b'0';
    let Some((first, last)) =
        all.iter().position(is_significant).zip(all.iter().rposition(is_significant))
    else {
        return Default::default();
    };
    let whole = mantissa.iter().take_while(|&&byte| byte != b'.').filter(|it| it.is_ascii_digit());
    let power = digits(exponent)
        .iter()
        .fold(0i64, |sum, digit| sum.saturating_mul(10).saturating_add(i64::from(digit - b'0')));
    let shift = whole.count() as i64 - first as i64;
    let power = (power * i64::from(sign(exponent))).saturating_add(shift);
    (sign(mantissa), (power, all[first..=last].to_vec()))
}
