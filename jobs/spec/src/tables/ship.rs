//! `[[ship]]`.

use std::time::Duration;

use crate::ShipSpec;
use logferry_home::{Name, StartAt};
use logferry_partition::{LayoutSpec, PartitionTime};
use logferry_record::{Timestamp, Zone, parse_time_in};

use super::{CENTURY, DAY, Scope, bucket, encoding};
use crate::quantities::size_text;
use crate::reader::{Item, Read, Table};

pub(super) const KEYS: &[&str] = &[
    "name",
    "logstore",
    "bucket",
    "endpoint",
    "region",
    "credentials",
    "storage_class",
    "prefix",
    "partition",
    "partition_time",
    "time_zone",
    "suffix",
    "size",
    "interval",
    "delay",
    "start_at",
    "end_at",
    "format",
    "compression",
    "level",
    "columns",
    "rest",
    "on_mismatch",
    "json",
    "csv",
    "parquet",
    "markers",
    "grace",
];

pub(super) fn read(table: &Table<'_>, logstore: Name, scope: &mut Scope<'_>) -> Read<ShipSpec> {
    let seconds = Duration::from_secs;
    let wait = |item: &Item<'_>| item.duration(Duration::ZERO..=CENTURY);
    let spec = ShipSpec {
        logstore,
        start_at: table.or("start_at", StartAt::Begin, Item::start_at)?,
        end_at: table.get("end_at", Item::moment)?,
        size: table.or("size", 256 << 20, |it| it.size(1 << 10..=1 << 30))?,
        interval: table.or("interval", seconds(300), |it| it.duration(seconds(1)..=DAY))?,
        delay: table.or("delay", Duration::ZERO, wait)?,
        bucket: bucket::of_job(table, scope)?,
        layout: layout(table)?,
        encoding: encoding::read(table, scope)?,
        inferred: None,
        markers: table.or("markers", false, Item::flag)?,
        grace: table.or("grace", seconds(600), wait)?,
    };
    let layout = spec.compile_layout()?;
    if spec.markers {
        layout.check_markers()?;
    }
    if let Some(most) = spec.encoding.raw_bytes_max().filter(|&most| spec.size > most) {
        let (codec, most) = (spec.encoding.compression, size_text(most));
        return Err(table.refuse("size", format!("{codec} takes at most {most}; lower it")));
    }
    let start = if let StartAt::Time(time) = spec.start_at { Some(time) } else { None };
    if let Some((start, end)) = start.zip(spec.end_at).filter(|(start, end)| end <= start) {
        let message = format!("{end} is not after start_at, {start}; give a later time");
        return Err(table.refuse("end_at", message));
    }
    let zone = spec.layout.time_zone.parse()?;
    for (key, time) in [("start_at", start), ("end_at", spec.end_at)] {
        let text = table.item(key).and_then(|item| item.value.as_str());
        if let Some((_, time)) = text.zip(time).filter(|&(text, time)| differs_in(zone, text, time))
        {
            scope.warn(key, format!("this is {time}, in UTC whatever time_zone is; add an offset"));
        }
    }
    Ok(spec)
}

/// Whether `text`, which was read as `time`, would mean another time on the clocks of `zone`.
fn differs_in(zone: Zone, text: &str, time: Timestamp) -> bool {
    let is_date = !text.contains(':') && text.contains('-');
    let text = if is_date { format!("{text}T00:00:00") } else { text.to_owned() };
    parse_time_in(text.as_bytes(), Some(zone)).is_some_and(|local| local != time)
}

fn layout(table: &Table<'_>) -> Read<LayoutSpec> {
    let default = LayoutSpec::default();
    let times = [PartitionTime::FirstReceive, PartitionTime::Receive, PartitionTime::Event];
    Ok(LayoutSpec {
        prefix: table.or("prefix", default.prefix, Item::any_text)?,
        partition: table.or("partition", default.partition, Item::any_text)?,
        partition_time: table
            .or("partition_time", default.partition_time, |it| it.choice(&times))?,
        time_zone: table.or("time_zone", default.time_zone, Item::text)?,
        suffix: table.get("suffix", Item::any_text)?,
    })
}
