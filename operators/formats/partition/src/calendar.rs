//! A strftime format in a time zone: its text at a time, and how long that text lasts.
//!
//! No day or hour is assumed to have its usual length. Time is walked in intervals, each with
//! one offset and within one local second, minute, hour or day, and their texts are compared.

use std::ops::Range;

use chrono::format::{Fixed, Item, Numeric, Pad, Parsed, StrftimeItems};
use chrono::{DateTime, MappedLocalTime, NaiveDate};
use logferry_record::{Timestamp, Zone};

/// More intervals than a year has days. Only a century or a zone's name lasts longer.
const INTERVALS_MAX: usize = 400;
/// The widest that Unix seconds, an offset or a zone's name can be.
const UNBOUNDED_WIDTH_MAX: usize = 11;
/// 22:59:59 on two Wednesdays, 30 September and 30 December 2026: all else is at its widest.
const WIDEST_SECONDS: [i64; 2] = [1_790_809_199, 1_798_671_599];

/// What a directive shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    Year,
    PartOfYearNumber,
    IsoYear,
    Quarter,
    Month,
    Week,
    IsoWeek,
    DayOfYear,
    DayOfMonth,
    Weekday,
    HalfDay,
    Hour,
    Hour12,
    Minute,
    Second,
    UnixSecond,
    Offset,
}

/// `None` for text, and for the directives that partitions cannot use.
fn unit_of(item: &Item<'_>) -> Option<Unit> {
    Some(match item {
        Item::Numeric(number, _) => match number {
            Numeric::Year => Unit::Year,
            Numeric::YearDiv100
            | Numeric::YearMod100
            | Numeric::IsoYearDiv100
            | Numeric::IsoYearMod100 => Unit::PartOfYearNumber,
            Numeric::IsoYear => Unit::IsoYear,
            Numeric::Quarter => Unit::Quarter,
            Numeric::Month => Unit::Month,
            Numeric::WeekFromSun | Numeric::WeekFromMon => Unit::Week,
            Numeric::IsoWeek => Unit::IsoWeek,
            Numeric::Ordinal => Unit::DayOfYear,
            Numeric::Day => Unit::DayOfMonth,
            Numeric::NumDaysFromSun | Numeric::WeekdayFromMon => Unit::Weekday,
            Numeric::Hour => Unit::Hour,
            Numeric::Hour12 => Unit::Hour12,
            Numeric::Minute => Unit::Minute,
            Numeric::Second => Unit::Second,
            Numeric::Timestamp => Unit::UnixSecond,
            _ => return None,
        },
        Item::Fixed(fixed) => match fixed {
            Fixed::ShortMonthName | Fixed::LongMonthName => Unit::Month,
            Fixed::ShortWeekdayName | Fixed::LongWeekdayName => Unit::Weekday,
            Fixed::LowerAmPm | Fixed::UpperAmPm => Unit::HalfDay,
            Fixed::TimezoneName
            | Fixed::TimezoneOffset
            | Fixed::TimezoneOffsetColon
            | Fixed::TimezoneOffsetDoubleColon
            | Fixed::TimezoneOffsetTripleColon => Unit::Offset,
            _ => return None,
        },
        _ => return None,
    })
}

fn is_usable(item: &Item<'_>) -> bool {
    match item {
        Item::OwnedLiteral(_) => true,
        Item::OwnedSpace(space) => !space.contains(char::is_control),
        _ => unit_of(item).is_some(),
    }
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_nanos(second.saturating_mul(1_000_000_000))
}

/// A checked strftime format.
#[derive(Debug)]
pub(crate) struct Calendar {
    items: Vec<Item<'static>>,
    units: Vec<Unit>,
    zone: Zone,
    interval_seconds: i64,
}

impl Calendar {
    /// `None` if a directive is unknown, is finer than a second or gives a control character.
    pub fn new(format: &str, zone: Zone) -> Option<Self> {
        let items = StrftimeItems::new(format).parse_to_owned().ok()?;
        let units: Vec<Unit> = items.iter().filter_map(unit_of).collect();
        let lengths = units.iter().map(|unit| match unit {
            Unit::Second | Unit::UnixSecond => 1,
            Unit::Minute => 60,
            Unit::Hour | Unit::Hour12 | Unit::HalfDay => 3600,
            _ => 86_400,
        });
        let interval_seconds = lengths.min().unwrap_or(86_400);
        items.iter().all(is_usable).then_some(Self { items, units, zone, interval_seconds })
    }

    /// Whether the text depends on the time at all.
    pub fn shows_time(&self) -> bool {
        !self.units.is_empty()
    }

    pub fn text(&self, time: Timestamp) -> String {
        let (time, items) = (time.datetime(), self.items.iter());
        // `Zone::local` would forget the abbreviation that `%Z` shows.
        match self.zone {
            Zone::Fixed(zone) => time.with_timezone(&zone).format_with_items(items).to_string(),
            Zone::Named(zone) => time.with_timezone(&zone).format_with_items(items).to_string(),
        }
    }

    /// A time that has this text, if the format [never repeats](Self::never_repeats).
    pub fn time_of(&self, text: &str) -> Option<Timestamp> {
        // Parsing only suggests candidates, since the format may name a week or a month.
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text, self.items.iter()).ok();
        let has_text = |time: &Timestamp| self.text(*time) == text;
        if let Some(second) = parsed.timestamp() {
            return Some(at(second)).filter(has_text);
        }
        let year_before = parsed.year().or(parsed.isoyear())? - 1;
        let all_days =
            NaiveDate::from_ymd_opt(year_before, 12, 24)?.iter_days().take(INTERVALS_MAX);
        let hour = parsed.hour_div_12().unwrap_or(0) * 12 + parsed.hour_mod_12().unwrap_or(0);
        let (minute, second) = (parsed.minute().unwrap_or(0), parsed.second().unwrap_or(0));
        // A change of offset can skip the start of a day or an hour.
        let times = [(hour, minute), (hour, 59), (hour + 2, minute)];
        let days = parsed.to_naive_date().into_iter().chain(all_days);
        days.flat_map(|day| times.map(|(hour, minute)| day.and_hms_opt(hour, minute, second)))
            .flatten()
            .map(|local| self.zone.instants(local))
            .flat_map(|instants| [instants.earliest(), instants.latest()])
            .filter_map(|time| Timestamp::from_datetime(time?))
            .find(has_text)
    }

    /// The most bytes that the text can have.
    pub fn width_max(&self) -> usize {
        let width = |item: &Item<'_>| match unit_of(item) {
            Some(Unit::UnixSecond | Unit::Offset) => UNBOUNDED_WIDTH_MAX,
            _ => {
                let times = WIDEST_SECONDS.iter().filter_map(|&s| DateTime::from_timestamp(s, 0));
                let texts = times.map(|time| time.format_with_items([item].into_iter()));
                texts.map(|text| text.to_string().len()).max().unwrap_or(0)
            }
        };
        self.items.iter().map(width).sum()
    }

    fn offset(&self, second: i64) -> i64 {
        self.zone.local(at(second)).offset().local_minus_utc().into()
    }

    /// The second nearest to `limit`, coming from `second`, that still has `offset`.
    fn furthest_with_offset(&self, second: i64, limit: i64, offset: i64) -> i64 {
        if self.offset(limit) == offset {
            return limit;
        }
        let (mut inside, mut outside) = (second, limit);
        while inside.abs_diff(outside) > 1 {
            let middle = inside.midpoint(outside);
            *(if self.offset(middle) == offset { &mut inside } else { &mut outside }) = middle;
        }
        inside
    }

    /// Unix seconds around `second` that all have the same text.
    pub fn interval(&self, second: i64) -> Range<i64> {
        let offset = self.offset(second);
        let first = second - (second + offset).rem_euclid(self.interval_seconds);
        let last = first + self.interval_seconds - 1;
        self.furthest_with_offset(second, first, offset)
            ..self.furthest_with_offset(second, last, offset) + 1
    }

    /// The first instant after `time` whose text differs, or one over a year away.
    pub fn next_change(&self, time: Timestamp) -> Timestamp {
        let text = self.text(time);
        let mut second = time.seconds();
        for _ in 0..INTERVALS_MAX {
            second = self.interval(second).end;
            if self.text(at(second)) != text {
                break;
            }
        }
        at(second)
    }

    /// When the text of `time` has been shown for the last time, if the format [never repeats].
    ///
    /// [never repeats]: Self::never_repeats
    pub fn period_end(&self, time: Timestamp) -> Timestamp {
        let end = self.next_change(time);
        let last = at(end.seconds() - 1);
        // A clock that is set back shows that last second again, perhaps after other texts.
        let again = match self.zone.instants(self.zone.local(last).naive_local()) {
            MappedLocalTime::Ambiguous(_, later) => at(later.timestamp()),
            _ => return end,
        };
        if again > last && self.text(again) == self.text(time) {
            self.next_change(again)
        } else {
            end
        }
    }

    /// Whether a text, once left, never returns, except while a clock that was set back catches up.
    pub fn never_repeats(&self) -> bool {
        use Unit::*;
        // Each unit in the format needs all the larger units above it, or its text would recur.
        let has = |unit| self.units.contains(&unit);
        let month = has(Year) && has(Month);
        let week = (has(Year) && has(Week)) || ((has(IsoYear) || month) && has(IsoWeek));
        let day =
            (month && has(DayOfMonth)) || (has(Year) && has(DayOfYear)) || (week && has(Weekday));
        let hour = day && (has(Hour) || (has(Hour12) && has(HalfDay)));
        let is_anchored = |unit: &Unit| match unit {
            Year | IsoYear | UnixSecond => true,
            PartOfYearNumber => has(Year) || has(IsoYear),
            Quarter | Month | Week => has(Year) || week,
            IsoWeek => week || day,
            DayOfYear | DayOfMonth | Weekday | HalfDay | Offset => day,
            Hour | Hour12 | Minute => hour,
            Second => hour && has(Minute),
        };
        has(UnixSecond)
            || (self.shows_time()
                && self.units.iter().all(is_anchored)
                && !self.has_ambiguous_digits())
    }

    /// Whether two unpadded numbers touch, so that 1 and 11 read the same as 11 and 1.
    fn has_ambiguous_digits(&self) -> bool {
        let separates = |item: &Item<'_>| match item {
            Item::Numeric(..) => false,
            Item::OwnedLiteral(text) => !text.bytes().all(|byte| byte.is_ascii_digit()),
            _ => true,
        };
        let varies = |item: &&Item<'_>| {
            matches!(item, Item::Numeric(_, Pad::None))
                && !matches!(unit_of(item), Some(Unit::Weekday | Unit::Quarter))
        };
        self.items.split(separates).any(|digits| digits.iter().filter(varies).count() > 1)
    }
}
