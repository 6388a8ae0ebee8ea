//! Reads an object's key back: its partition, the time in that, and the values of its fields.

use std::ops::Range;

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use logferry_record::Timestamp;

use super::Layout;
use crate::escape::unescape;
use crate::pattern::PLACEHOLDER;

impl Layout {
    /// The `partition` setting as it is filled in for `key`.
    pub fn partition_of_key<'a>(&self, key: &'a str) -> Option<&'a str> {
        let path = key.strip_prefix(&self.0.prefix)?;
        let path = path.strip_suffix(&self.0.suffix).unwrap_or(path);
        let (partition, _) = path.rsplit_once('_')?.0.rsplit_once('_')?;
        (!path[partition.len()..].contains('/')).then_some(partition)
    }

    /// The times that the name of the partition of `key` stands for, if it names one span.
    pub fn time_of_key(&self, key: &str) -> Option<Range<Timestamp>> {
        let (calendar, partition) = (&self.pattern().calendar, self.partition_of_key(key)?);
        calendar.never_repeats().then_some(())?;
        let time_in = |values: &Vec<Range<usize>>| {
            let mut text = partition.to_owned();
            for value in values.iter().rev() {
                text.replace_range(value.clone(), PLACEHOLDER.encode_utf8(&mut [0; 4]));
            }
            calendar.time_of(&text)
        };
        let times = Vec::from_iter(self.readings(partition).iter().filter_map(time_in));
        let start = times.first().filter(|first| times.iter().all(|time| time == *first))?;
        Some(*start..calendar.period_end(*start))
    }

    /// The value of the `{field}` called `name` in `key`, which is empty for an absent one. `None`
    /// if the key does not tell: the value was cut short, or runs into another.
    pub fn field_of_key(&self, key: &str, name: &str) -> Option<Vec<u8>> {
        let partition = self.partition_of_key(key)?;
        let mut fields = self.pattern().fields.iter().enumerate();
        let (index, (_, slot)) = fields.find(|(_, (field, _))| field.name == name)?;
        let readings = self.readings(partition);
        let value = &readings.first()?[index];
        readings.iter().all(|other| other[index] == *value).then_some(())?;
        unescape(&partition[value.clone()], *slot)
    }

    /// The first few ways to find the place of each field's value in `partition`.
    fn readings(&self, partition: &str) -> Vec<Vec<Range<usize>>> {
        let formats = Vec::from_iter(self.pattern().format.split(PLACEHOLDER));
        let mut found = Vec::new();
        match formats.len() {
            1 => found.push(Vec::new()),
            _ => find_readings(&formats, partition, 0, &mut Vec::new(), &mut found),
        }
        found
    }
}

const READINGS_MAX: usize = 64;

/// `formats` are the strftime around the values that are still to be found from `start` on.
fn find_readings(
    formats: &[&str],
    text: &str,
    start: usize,
    values: &mut Vec<Range<usize>>,
    found: &mut Vec<Vec<Range<usize>>>,
) {
    let items = StrftimeItems::new(formats[0]);
    let Ok(rest) = parse_and_remainder(&mut Parsed::new(), &text[start..], items) else { return };
    if formats.len() == 1 {
        return found.extend(rest.is_empty().then(|| values.clone()));
    }
    // A value is never empty, and has no slash.
    let start = text.len() - rest.len();
    for (offset, last) in rest.char_indices().take_while(|&(_, character)| character != '/') {
        if found.len() < READINGS_MAX {
            let end = start + offset + last.len_utf8();
            values.push(start..end);
            find_readings(&formats[1..], text, end, values, found);
            values.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::LayoutSpec;
    use super::*;

    fn layout(partition: &str, time_zone: &str) -> Layout {
        let (prefix, partition, time_zone) = ("p".into(), partition.into(), time_zone.into());
        Layout::new(&LayoutSpec { prefix, partition, time_zone, ..Default::default() }, ".json")
            .unwrap()
    }

    #[test]
    fn a_key_gives_back_its_time_and_its_values() {
        let layout = layout("r={region}/day=%F/{app}_%H", "Asia/Shanghai");
        let key = "p/r=eu%2Fwest/day=2026-03-01/my_app_08_17_99.json";
        assert_eq!(layout.partition_of_key(key), Some("r=eu%2Fwest/day=2026-03-01/my_app_08"));
        let time = layout.time_of_key(key).unwrap();
        assert_eq!((time.start.seconds(), time.end.seconds()), (1_772_323_200, 1_772_326_800));
        assert_eq!(layout.field_of_key(key, "region").unwrap(), b"eu/west");
        assert_eq!(layout.field_of_key(key, "app").unwrap(), b"my_app");
        let absent = "p/r=__HIVE_DEFAULT_PARTITION__/day=2026-03-01/a_08_17_99.json";
        assert_eq!(layout.field_of_key(absent, "region").unwrap(), b"");
    }

    #[test]
    fn a_key_that_does_not_tell_gives_nothing() {
        let joined = layout("%H/{a}-{b}/part", "UTC");
        assert_eq!(joined.field_of_key("p/08/x-y/part_1_2.json", "b").unwrap(), b"y");
        assert_eq!(joined.field_of_key("p/08/x-y-z/part_1_2.json", "b"), None);
        assert_eq!(joined.time_of_key("p/08/x-y/part_1_2.json"), None);
        let cut = format!("p/08/{}~0123456789abcdef-y/part_1_2.json", "x".repeat(110));
        assert_eq!(joined.field_of_key(&cut, "a"), None);
        assert_eq!(joined.partition_of_key("p/08/x_1_2/part.json"), None);
    }
}
