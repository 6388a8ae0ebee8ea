//! The `partition` setting, taken apart and checked.
//!
//! Times are formatted first, with a [`PLACEHOLDER`] for each field, and values go into the
//! placeholders after that. So a value is never read as strftime.

use logferry_record::{SettingError, Zone, reserved};

use crate::calendar::Calendar;
use crate::escape::{DEFAULT_PARTITION, Slot};
use crate::field::Field;

/// Stands for a field. Settings cannot hold control characters, so it is unambiguous.
pub(crate) const PLACEHOLDER: char = '\0';
/// The longest key that S3 takes.
const KEY_BYTES_MAX: usize = 1024;
/// The longest name that file systems take.
const SEGMENT_BYTES_MAX: usize = 255;

/// A checked `partition`.
#[derive(Debug)]
pub(crate) struct Pattern {
    /// strftime, with placeholders.
    pub format: String,
    pub calendar: Calendar,
    /// One for each placeholder, in order.
    pub fields: Vec<(Field, Slot)>,
}

/// Refuses what is not a plain relative path. `path` may end with a slash.
pub(crate) fn check_path(key: &str, path: &str) -> Result<(), SettingError> {
    let problem = if path.len() > KEY_BYTES_MAX {
        format!("is longer than the {KEY_BYTES_MAX} bytes that a key can have; shorten it")
    } else if path.starts_with(['/', '\\']) {
        "cannot start with / or \\; it is relative to the bucket".to_owned()
    } else if path.contains(char::is_control) {
        "has a control character; remove it".to_owned()
    } else if path.contains("//") {
        "has an empty directory name; write / for //".to_owned()
    } else if path.split('/').any(|segment| matches!(segment, "." | "..")) {
        "has . or .. as a directory; name the directory itself".to_owned()
    } else {
        return check_segments(key, path);
    };
    Err(SettingError::new(key, problem))
}

fn check_segments(key: &str, path: &str) -> Result<(), SettingError> {
    if path.split('/').all(|segment| segment.len() <= SEGMENT_BYTES_MAX) {
        return Ok(());
    }
    let message = format!("has a name of more than {SEGMENT_BYTES_MAX} bytes; shorten it");
    Err(SettingError::new(key, message))
}

fn invalid(message: impl Into<String>) -> SettingError {
    SettingError::new("partition", message)
}

fn field_named(name: &str) -> Result<Field, SettingError> {
    match name.trim() {
        "" | reserved::TAG_PREFIX => Err(invalid("has braces with no name; write {FIELD}")),
        name @ (reserved::TIME | reserved::TIME_NS_PART) => Err(invalid(format!(
            "cannot hold {{{name}}}; use strftime with partition_time = \"event\""
        ))),
        name => Ok(Field { name: name.to_owned() }),
    }
}

/// Gives the strftime format with placeholders, and the fields that fill them.
fn scan(text: &str) -> Result<(String, Vec<Field>), SettingError> {
    let unpaired = || invalid("has a brace with no partner; write a field as {FIELD}");
    let (mut format, mut fields) = (String::new(), Vec::new());
    let mut rest = text.chars();
    while let Some(character) = rest.next() {
        match character {
            '%' => match rest.next() {
                // These two make directories, which must show in the format.
                Some('D' | 'x') => format.push_str("%m/%d/%y"),
                next => format.extend(['%'].into_iter().chain(next)),
            },
            '{' => {
                let closed = rest.as_str().split_once('}').filter(|(name, _)| !name.contains('{'));
                let (name, after) = closed.ok_or_else(unpaired)?;
                fields.push(field_named(name)?);
                format.push(PLACEHOLDER);
                rest = after.chars();
            }
            '}' => return Err(unpaired()),
            _ => format.push(character),
        }
    }
    Ok((format, fields))
}

fn calendar_of(format: &str, zone: Zone) -> Result<Calendar, SettingError> {
    Calendar::new(format, zone).ok_or_else(|| {
        // The longest start that is usable ends where the problem begins.
        let is_usable = |&end: &usize| Calendar::new(&format[..end], zone).is_some();
        let start = format.rmatch_indices('%').map(|(start, _)| start).find(is_usable);
        let rest = &format[start.unwrap_or(0)..];
        let length = rest.find(|c: char| c.is_ascii_alphabetic()).map_or(rest.len(), |at| at + 1);
        invalid(format!(
            "{} is not a strftime directive for a second or more; \
             use such as %Y %m %d %H %M %S, or %% for a percent sign",
            rest[..length].replace(PLACEHOLDER, "")
        ))
    })
}

impl Pattern {
    /// Checks `text` for keys with `head_bytes` before the partition and `tail_bytes` after it.
    ///
    /// Each field gets a fixed share of the room that is left at the widest time, so that a long
    /// value is cut the same way on any day.
    pub fn new(
        text: &str,
        zone: Zone,
        head_bytes: usize,
        tail_bytes: usize,
    ) -> Result<Self, SettingError> {
        check_path("partition", text)?;
        let (format, fields) = scan(text)?;
        let calendar = calendar_of(&format, zone)?;

        let share = |limit: usize, used: usize, placeholders: usize, what: &str| {
            let room = (limit + placeholders).checked_sub(used);
            let room = room.filter(|&room| room >= placeholders * DEFAULT_PARTITION.len());
            room.map(|room| room / placeholders.max(1)).ok_or_else(|| {
                let fix = "shorten prefix, partition or suffix";
                invalid(format!("can make {what} of more than {limit} bytes; {fix}"))
            })
        };
        let used = head_bytes + calendar.width_max() + tail_bytes;
        let key_share = share(KEY_BYTES_MAX, used, fields.len(), "a key")?;
        let mut slots = Vec::new();
        let mut segments = format.split('/').peekable();
        while let Some(segment) = segments.next() {
            let tail_bytes = if segments.peek().is_none() { tail_bytes } else { 0 };
            let used = calendar_of(segment, zone)?.width_max() + tail_bytes;
            let placeholders = segment.matches(PLACEHOLDER).count();
            let bytes_max = share(SEGMENT_BYTES_MAX, used, placeholders, "a name")?.min(key_share);
            let places = segment.match_indices(PLACEHOLDER);
            slots.extend(places.map(|(at, _)| Slot { bytes_max, starts_segment: at == 0 }));
        }
        Ok(Self { format, calendar, fields: fields.into_iter().zip(slots).collect() })
    }

    /// Each level as it was written, the start of the file name last.
    pub fn levels(&self) -> Vec<String> {
        let mut names = self.fields.iter().map(|(field, _)| &field.name);
        let mut expand = |character| match character {
            PLACEHOLDER => names.next().map(|name| format!("{{{name}}}")).unwrap_or_default(),
            other => other.to_string(),
        };
        self.format.split('/').map(|segment| segment.chars().map(&mut expand).collect()).collect()
    }

    /// The directories down to the deepest that shows a time and has no field in or above it.
    pub fn time_directories(&self, zone: Zone) -> Option<Calendar> {
        let above_fields = self.format.split(PLACEHOLDER).next()?;
        let (directories, _) = above_fields.rsplit_once('/')?;
        let levels: Vec<&str> = directories.split('/').collect();
        let shows_time = |level: &&str| Calendar::new(level, zone).is_some_and(|c| c.shows_time());
        Calendar::new(&levels[..=levels.iter().rposition(shows_time)?].join("/"), zone)
    }
}
