//! `[[ingest]]`.

use std::path::Path;

use logferry_home::Name;
use logferry_parse::ReadOptions;
use logferry_sources::IngestSpec;

use crate::paths;
use crate::reader::{Item, Read, Table};

pub(super) const KEYS: &[&str] = &[
    "name",
    "logstore",
    "paths",
    "format",
    "time_field",
    "time_format",
    "time_zone",
    "key_field",
    "pattern",
    "multiline",
    "delimiter",
    "encoding",
    "topic",
    "tags",
    "process",
];

pub(super) fn read(table: &Table<'_>, logstore: Name, directory: &Path) -> Read<IngestSpec> {
    let paths = table.required("paths", "[\"logs/*.log\"]")?;
    let spec = IngestSpec {
        logstore,
        directory: directory.to_owned(),
        paths: paths.list().iter().map(pattern).collect::<Read<_>>()?,
        options: ReadOptions {
            format: table.get("format", |it| it.any_text()?.parse())?,
            time_field: table.get("time_field", Item::text)?,
            time_format: table.get("time_format", Item::text)?,
            time_zone: table.get("time_zone", Item::text)?,
            key_field: table.get("key_field", Item::text)?,
            pattern: table.get("pattern", Item::text)?,
            multiline: table.get("multiline", Item::text)?,
            delimiter: table.get("delimiter", Item::text)?,
            encoding: table.get("encoding", Item::text)?,
            topic: table.get("topic", Item::any_text)?,
            tags: table.or("tags", Vec::new(), tags)?,
        },
        process: table.or("process", 0, |it| it.whole(0..=u16::MAX.into()))?,
    };
    spec.validate()?;
    Ok(spec)
}

fn pattern(item: &Item<'_>) -> Read<String> {
    let pattern = item.text()?;
    paths::check(&pattern).map_err(|message| item.refuse(message))?;
    Ok(pattern)
}

fn tags(item: &Item<'_>) -> Read<Vec<(String, String)>> {
    let members = item.members()?.into_iter();
    members.map(|(name, value)| Ok((name.to_owned(), value.scalar("text in quotes")?))).collect()
}
