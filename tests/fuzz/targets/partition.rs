//! A partition template is refused, or gives safe keys whatever the records hold.
//!
//! The input is eight bytes of time, one of settings, the template, and a field's value on a
//! line of its own.
#![no_main]

use std::path::Path;

use logferry_partition::{DIGITS_MAX, Layout, LayoutSpec, Partition, PartitionTime, Splitter};
use logferry_record::{BatchBuilder, Origin, Timestamp, Value};

const ZONES: [&str; 4] = ["UTC", "+05:45", "Europe/Berlin", "Australia/Lord_Howe"];
const TIMES: [PartitionTime; 3] =
    [PartitionTime::FirstReceive, PartitionTime::Receive, PartitionTime::Event];

fn partition_of(layout: &Layout, received: Timestamp, event: Timestamp, value: &[u8]) -> Partition {
    layout.partition_of_window(received).unwrap_or_else(|| {
        let mut builder = BatchBuilder::default();
        let fields = ["a", "b"].map(|key| (key, Value::text_or_bytes(value)));
        builder.push(Some(event), &Origin::default(), fields);
        let mut splitter = Splitter::new(layout.clone(), received, 64 << 20, Path::new("unused"));
        splitter.push(builder.finish().unwrap()).unwrap();
        splitter.finish().unwrap().next_batch().unwrap().unwrap().0.unwrap()
    })
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[ref nanos @ .., settings], text)) = input.split_first_chunk::<9>() else { return };
    let mut lines = text.splitn(2, |&byte| byte == b'\n');
    let Ok(partition) = str::from_utf8(lines.next().unwrap()) else { return };
    let spec = LayoutSpec {
        prefix: "logs".into(),
        partition: partition.into(),
        partition_time: TIMES[usize::from(settings) / 4 % 3],
        time_zone: ZONES[usize::from(settings) % 4].into(),
        suffix: None,
    };
    let Ok(layout) = Layout::new(&spec, ".json") else { return };
    let _ = (layout.warnings(), layout.directory_keys(), layout.check_markers());

    // An event may claim any time. A receive time is a clock's, from 1970 to 2116.
    let event = Timestamp::from_nanos(i64::from_le_bytes(*nanos));
    let received = Timestamp::from_nanos(event.nanos().rem_euclid(1 << 62));
    let partition = partition_of(&layout, received, event, lines.next().unwrap_or_default());
    let key = layout.key(&partition.text, received, &"9".repeat(DIGITS_MAX));
    let is_safe = |segment: &str| segment.len() <= 255 && !matches!(segment, "" | "." | "..");
    assert!(key.starts_with("logs/") && key.len() <= 1024 && key.split('/').all(is_safe), "{key}");
    assert!(!key.contains(|c: char| c.is_ascii_control()), "{key:?}");
    // The template is taken as written, and only values are escaped.
    assert!(!key.contains('\\') || spec.partition.contains('\\'), "{key:?}");
    if let Some(period) = partition.period {
        assert!(key.starts_with(&format!("{}/", period.directory)), "{key} is not in {period:?}");
    }
    assert!(layout.boundary_after(received).is_none_or(|boundary| boundary > received));
});
