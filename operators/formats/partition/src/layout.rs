//! Where a shipping job puts its objects.
//!
//! Settings that pass [`Layout::new`] give keys of at most 1024 bytes, in segments of at most 255,
//! that stay under the prefix whatever the records hold.

use std::sync::Arc;

use logferry_record::{SettingError, Timestamp, Zone};
use serde::{Deserialize, Serialize};

use crate::calendar::Calendar;
use crate::escape::DEFAULT_PARTITION;
use crate::pattern::{PLACEHOLDER, Pattern, check_path};

mod keys;

/// The most digits that [`Layout::key`] has room for.
pub const DIGITS_MAX: usize = 80;
/// Two underscores, the time in nanoseconds and the digits.
const UNIQUE_BYTES_MAX: usize = 2 + 20 + DIGITS_MAX;
/// Every suffix gets this room, so that a new format does not move where long values are cut.
const SUFFIX_BYTES_MAX: usize = 64;

/// Which time decides a record's partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PartitionTime {
    /// The first receive time of its window, as in Log Service.
    #[default]
    FirstReceive,
    /// Its own receive time: windows are cut where the partition changes.
    Receive,
    /// Its `__time__`.
    Event,
}

/// The settings that decide object keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LayoutSpec {
    /// The directory in the bucket, taken as written.
    pub prefix: String,
    /// Directories and the start of the file name: strftime, and `{field}`.
    pub partition: String,
    /// The time that strftime shows.
    pub partition_time: PartitionTime,
    /// The zone in which it is shown.
    pub time_zone: String,
    /// The end of the file name, in place of the format's own.
    pub suffix: Option<String>,
}

impl Default for LayoutSpec {
    fn default() -> Self {
        Self {
            prefix: String::new(),
            partition: "%Y/%m/%d/%H/%M".to_owned(),
            partition_time: PartitionTime::default(),
            time_zone: "UTC".to_owned(),
            suffix: None,
        }
    }
}

/// Where one object of a window goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    /// The `partition` setting, filled in.
    pub text: String,
    /// What a marker would cover, if [`Layout::check_markers`] passes.
    pub period: Option<Period>,
}

/// The span of time that one directory holds. Periods sort by their end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Period {
    /// From here on, no time belongs to the directory.
    pub end: Timestamp,
    /// The deepest time directory above any field: with the prefix, without a final slash.
    pub directory: String,
}

/// One directory level below the prefix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirectoryKey {
    /// The partition column, if the level is written `name=…`.
    pub name: Option<String>,
    /// What follows `name=`, or the whole level: strftime, and `{field}`.
    pub pattern: String,
}

impl DirectoryKey {
    fn of(level: &str) -> Self {
        let is_name = |name: &str| !name.is_empty() && !name.contains(['%', '{']);
        match level.split_once('=').filter(|(name, _)| is_name(name)) {
            Some((name, rest)) => Self { name: Some(name.to_owned()), pattern: rest.to_owned() },
            None => Self { name: None, pattern: level.to_owned() },
        }
    }
}

/// Checked settings, cheap to clone.
#[derive(Clone, Debug)]
pub struct Layout(Arc<Checked>);

#[derive(Debug)]
struct Checked {
    /// Empty, or ending with a slash.
    prefix: String,
    pattern: Pattern,
    time: PartitionTime,
    suffix: String,
    /// The directories that get markers, or why there are none.
    periods: Result<Calendar, SettingError>,
}

fn check_suffix(suffix: &str) -> Result<(), SettingError> {
    let problem = if suffix.contains(|c: char| c.is_control() || matches!(c, '/' | '\\')) {
        "cannot hold a slash or a control character; give such as .json".to_owned()
    } else if suffix.len() > SUFFIX_BYTES_MAX {
        format!("is longer than {SUFFIX_BYTES_MAX} bytes; shorten it")
    } else {
        return Ok(());
    };
    Err(SettingError::new("suffix", problem))
}

fn periods_of(
    pattern: &Pattern,
    time: PartitionTime,
    zone: Zone,
) -> Result<Calendar, SettingError> {
    const EXAMPLE: &str = "such as \"dt=%Y-%m-%d/hour=%H/part\"";
    let problem = match pattern.time_directories(zone) {
        _ if time == PartitionTime::FirstReceive => {
            "need partition_time = \"receive\" or \"event\": with \"first_receive\" a period's \
             records can lie in an earlier directory"
                .to_owned()
        }
        Some(calendar) if calendar.never_repeats() => return Ok(calendar),
        Some(_) => format!(
            "need directories that never come round again; start partition at %Y and leave out \
             no unit, {EXAMPLE}"
        ),
        None => format!(
            "need a time directory above any {{field}}, and what follows the last / is only the \
             file name; give a partition {EXAMPLE}"
        ),
    };
    Err(SettingError::new("markers", problem))
}

impl Layout {
    /// Checks `spec`. `automatic_suffix` is the format's, used when the spec has none.
    pub fn new(spec: &LayoutSpec, automatic_suffix: &str) -> Result<Self, SettingError> {
        let zone: Zone = spec.time_zone.parse()?;
        check_path("prefix", &spec.prefix)?;
        let mut prefix = spec.prefix.clone();
        if !prefix.is_empty() && !prefix.ends_with('/') {
            prefix.push('/');
        }
        let suffix = spec.suffix.as_deref().unwrap_or(automatic_suffix).to_owned();
        check_suffix(&suffix)?;
        let tail_bytes = UNIQUE_BYTES_MAX + SUFFIX_BYTES_MAX;
        let pattern = Pattern::new(&spec.partition, zone, prefix.len(), tail_bytes)?;
        let time = spec.partition_time;
        let periods = periods_of(&pattern, time, zone);
        Ok(Self(Arc::new(Checked { prefix, pattern, time, suffix, periods })))
    }

    /// What each `{field}` names.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.pattern().fields.iter().map(|(field, _)| field.name.as_str())
    }

    /// What works, but is unlikely to be what a reader of the bucket needs.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.0.prefix.contains(['%', '{']) {
            warnings.push("prefix is taken as written; put times and fields in partition".into());
        }
        let levels = self.0.pattern.levels();
        for level in &levels {
            if level.starts_with(['_', '.']) {
                warnings.push(format!(
                    "partition has {level:?}, and Hive and Spark skip names that start with _ \
                     or a dot; start it with a letter"
                ));
            } else if level.starts_with('{') {
                warnings.push(format!(
                    "partition has {level:?}, so records without that field go under \
                     {DEFAULT_PARTITION}, and Hive and Spark skip names that start with _; \
                     write NAME={level}"
                ));
            }
        }
        match levels.last() {
            Some(stem) if stem.is_empty() => warnings.push(
                "partition gives object names that start with _, which Hive and Spark skip; \
                 end it with a word, such as \"%Y%m%d/part\""
                    .into(),
            ),
            Some(stem) if DirectoryKey::of(stem).name.is_some() => warnings.push(format!(
                "partition ends with {stem:?}, which starts the object's name and is no \
                 directory; add \"/part\" to make it a partition column"
            )),
            _ => {}
        }
        warnings
    }

    /// The key of a window's object in `partition`. There are at most [`DIGITS_MAX`] `digits`.
    pub fn key(&self, partition: &str, first_time: Timestamp, digits: &str) -> String {
        let Checked { prefix, suffix, .. } = &*self.0;
        format!("{prefix}{partition}_{}_{digits}{suffix}", first_time.nanos())
    }

    /// What every key ends with.
    pub fn suffix(&self) -> &str {
        &self.0.suffix
    }

    /// Whether `key` has this layout's prefix, suffix and levels, judged by their constant starts.
    pub fn matches(&self, key: &str) -> bool {
        let Checked { prefix, pattern, suffix, .. } = &*self.0;
        let Some(path) = key.strip_prefix(prefix).filter(|_| key.ends_with(suffix)) else {
            return false;
        };
        let starts_alike = |(found, level): (&str, &str)| {
            found.starts_with(level.split(['%', PLACEHOLDER]).next().unwrap_or_default())
        };
        path.matches('/').count() == pattern.format.matches('/').count()
            && path.split('/').zip(pattern.format.split('/')).all(starts_alike)
    }

    /// The period whose directory holds `key`.
    pub fn period_of_key(&self, key: &str) -> Option<Period> {
        let (calendar, path) = (self.0.periods.as_ref().ok()?, key.strip_prefix(&self.0.prefix)?);
        let depth = calendar.text(Timestamp::default()).matches('/').count();
        let (end, _) = path.match_indices('/').nth(depth)?;
        self.period(calendar.time_of(&path[..end])?, None)
    }

    /// The partition of a whole window, or `None` if its records must be split by partition.
    pub fn partition_of_window(&self, first_time: Timestamp) -> Option<Partition> {
        let pattern = self.pattern();
        (pattern.fields.is_empty() && !self.follows_events()).then(|| Partition {
            text: pattern.calendar.text(first_time),
            period: self.period(first_time, None),
        })
    }

    /// Where a window that starts at `time` must end. Only `"receive"` has such boundaries.
    pub fn boundary_after(&self, time: Timestamp) -> Option<Timestamp> {
        let calendar = &self.pattern().calendar;
        (self.0.time == PartitionTime::Receive && calendar.shows_time())
            .then(|| calendar.next_change(time))
    }

    /// Whether a directory can ever be called complete.
    pub fn check_markers(&self) -> Result<(), SettingError> {
        self.0.periods.as_ref().map(drop).map_err(Clone::clone)
    }

    /// The directory levels between the prefix and the objects, outermost first.
    pub fn directory_keys(&self) -> Vec<DirectoryKey> {
        let mut levels = self.pattern().levels();
        levels.pop();
        levels.iter().map(|level| DirectoryKey::of(level)).collect()
    }

    pub(crate) fn pattern(&self) -> &Pattern {
        &self.0.pattern
    }

    pub(crate) fn follows_events(&self) -> bool {
        self.0.time == PartitionTime::Event && self.pattern().calendar.shows_time()
    }

    /// The period of `time`. A `recent` one saves walking to the end of the same directory again.
    pub(crate) fn period(&self, time: Timestamp, recent: Option<&Period>) -> Option<Period> {
        let calendar = self.0.periods.as_ref().ok()?;
        let directory = format!("{}{}", self.0.prefix, calendar.text(time));
        let known = recent.filter(|period| period.directory == directory);
        let end = known.map_or_else(|| calendar.period_end(time), |period| period.end);
        Some(Period { end, directory })
    }
}

#[cfg(test)]
pub(crate) mod tests;
