//! The settings of `[[ship]]`, and the checks between them.

use std::time::Duration;

use logferry_home::StartAt;
use logferry_partition::PartitionTime::{Event, FirstReceive, Receive};
use logferry_record::{Timestamp, Zone, parse_time_in};

use super::definition::{COMPACT_SIZE, ShipSpec};
use super::{bucket_name, encoding, table};
use crate::filters;
use crate::quantities::size_text;
use crate::reader::{Read, Table};
use crate::settings::{Context, Visitor};
use crate::values::{
    CENTURY, DAY, SECOND, any_text, check_time_range, choice, duration, flag, name, size, start_at,
    text, time,
};

pub(super) fn settings(spec: &mut ShipSpec, visitor: &mut Visitor<'_>) -> Read<()> {
    visitor.required("logstore", &mut spec.logstore, name(), "\"access\"")?.fixed();
    visitor.optional("where", &mut spec.filter.query, filters::query())?;
    bucket_name::settings(spec, visitor)?;
    let (layout, wait) = (&mut spec.layout, || duration(Duration::ZERO..=CENTURY));
    visitor.optional("storage_class", &mut spec.bucket.storage_class, text())?;
    visitor.optional("role", &mut spec.bucket.role, text())?;
    visitor.field("prefix", &mut layout.prefix, any_text())?;
    visitor.field("partition", &mut layout.partition, any_text())?;
    let times = choice(&[FirstReceive, Receive, Event]);
    visitor.field("partition_time", &mut layout.partition_time, times)?;
    visitor.field("time_zone", &mut layout.time_zone, text())?;
    visitor.optional("suffix", &mut layout.suffix, any_text())?;
    visitor.or("size", &mut spec.size, size(1 << 10..=1 << 30), "256MiB")?;
    visitor.or("interval", &mut spec.interval, duration(SECOND..=DAY), "300s")?;
    visitor.or("delay", &mut spec.delay, wait(), "0")?.omit_if(spec.delay.is_zero());
    visitor.or("start_at", &mut spec.start_at, start_at(), "begin")?.fixed();
    visitor.optional("end_at", &mut spec.end_at, time())?;
    encoding::settings(&mut spec.encoding, visitor)?;
    visitor.or("markers", &mut spec.markers, flag(), false)?;
    visitor.or("grace", &mut spec.grace, wait(), "10m")?;
    visitor.or("compact", &mut spec.compact, flag(), false)?.omit_if(!spec.compact);
    visitor
        .or("compact_size", &mut spec.compact_size, size(1 << 10..=1 << 30), "128MiB")?
        .omit_if(!spec.compact && spec.compact_size == COMPACT_SIZE);
    table::settings(spec, visitor)
}

pub(super) fn validate(spec: &ShipSpec, table: &Table<'_>, context: &Context<'_>) -> Read<()> {
    spec.bucket.validate()?;
    if context.directory.is_none() {
        spec.encoding.check_api_limits()?;
    }
    encoding::validate(&spec.encoding, context)?;
    let layout = spec.compile_layout()?;
    if let Some(suffix) =
        spec.layout.suffix.as_ref().filter(|it| !it.is_empty() && !it.contains('.'))
    {
        context.warn("suffix", format!("no dot is put before it; was .{suffix} meant?"));
    }
    table::validate(spec, table, context)?;
    if spec.markers {
        layout.check_markers()?;
    }
    if let Some(most) = spec.encoding.raw_bytes_max().filter(|&most| spec.size > most) {
        let (codec, most) = (spec.encoding.compression, size_text(most));
        return Err(table.error("size", format!("{codec} takes at most {most}; lower it")));
    }
    let start = if let StartAt::Time(time) = spec.start_at { Some(time) } else { None };
    check_time_range(spec.start_at, spec.end_at, table)?;
    let zone = spec.layout.time_zone.parse()?;
    for (key, time) in [("start_at", start), ("end_at", spec.end_at)] {
        let text = table.item(key).and_then(|item| item.value.as_str());
        if let Some((_, time)) = text.zip(time).filter(|&(text, time)| differs_in(zone, text, time))
        {
            context
                .warn(key, format!("this is {time}, in UTC whatever time_zone is; add an offset"));
        }
    }
    Ok(())
}

/// Whether `text`, which was read as `time`, would mean another time in `zone`.
fn differs_in(zone: Zone, text: &str, time: Timestamp) -> bool {
    let is_date = !text.contains(':') && text.contains('-');
    let text = if is_date { format!("{text}T00:00:00") } else { text.to_owned() };
    parse_time_in(text.as_bytes(), Some(zone)).is_some_and(|local| local != time)
}
