//! A table without a catalog: `metadata/vN.metadata.json`, and `version-hint.text` with the last N.
//!
//! Not every store has a conditional create, so the journal allots N. A version follows from the
//! one before it and the journaled commit, so processes that both write it write the same bytes.

use logferry_home::fault_point;
use serde_json::json;

use super::error::{IcebergError, Result};
use super::journal::Commit;
use super::metadata::{MAIN, Metadata, Reference, SnapshotLogEntry};
use super::storage::{Storage, path_of};

const HINT: &str = "version-hint.text";
/// A reader may have read the hint some commits before it reads the version.
pub(super) const VERSIONS_KEPT: u64 = 32;

/// The newest version in a table's directory.
pub(super) struct Newest {
    /// Zero if there is none.
    pub version: u64,
    pub content: Option<Vec<u8>>,
    pub has_true_hint: bool,
}

pub(super) fn version_name(version: u64) -> String {
    format!("v{version}.metadata.json")
}

/// The N of a `vN.metadata.json` of the table.
pub(super) fn version_of(storage: &Storage, url: &str) -> Option<u64> {
    url.strip_prefix(&storage.metadata_url("v"))?.strip_suffix(".metadata.json")?.parse().ok()
}

/// Finds the newest version, which the journal takes to be `expected`.
pub(super) fn newest(storage: &Storage, expected: u64) -> Result<Newest> {
    let get = |version| storage.get(&storage.metadata_url(&version_name(version)));
    let hint = storage.get(&storage.metadata_url(HINT))?;
    let hinted = hint.as_ref().and_then(|hint| str::from_utf8(hint).ok()?.parse::<u32>().ok());
    let mut version = expected.max(hinted.unwrap_or(0).into());
    let mut content = get(version)?;
    if content.is_none() {
        let urls = storage.list("metadata/")?;
        version = urls.iter().filter_map(|url| version_of(storage, url)).max().unwrap_or(0);
        if let Some(url) = urls.iter().find(|url| version == 0 && url.ends_with(".metadata.json")) {
            return Err(IcebergError::Failed(format!(
                "{url} belongs to another Iceberg table; define a job with another prefix"
            )));
        }
        content = get(version)?;
    }
    while let Some(next) = get(version + 1)? {
        (version, content) = (version + 1, Some(next));
    }
    let has_true_hint =
        version == 0 || hint.is_some_and(|hint| hint == version.to_string().as_bytes());
    Ok(Newest { version, content, has_true_hint })
}

/// Some readers take a line break for part of the number.
pub(super) fn write_hint(storage: &Storage, version: u64) -> Result<()> {
    storage.put(HINT, "text/plain", version.to_string().into_bytes()).map(drop)
}

/// Writes the version that `commit` makes of `base`. The hint is left to the caller.
pub(super) fn write_version(storage: &Storage, base: Metadata, commit: &Commit) -> Result<()> {
    let content = serde_json::to_vec(&apply(storage, base, commit));
    let content = content.map_err(|error| IcebergError::Failed(error.to_string()))?;
    storage.put(&version_name(commit.version), "application/json", content)?;
    fault_point("after-table-version");
    if commit.version > VERSIONS_KEPT {
        // The sweep deletes it otherwise, and reports a failure.
        storage.delete(&[storage.metadata_url(&version_name(commit.version - VERSIONS_KEPT))]).ok();
    }
    Ok(())
}

fn apply(storage: &Storage, mut table: Metadata, commit: &Commit) -> Metadata {
    if commit.fresh.is_none() {
        let file = path_of(&storage.metadata_url(&version_name(commit.version - 1)));
        let log = &mut table.metadata_log;
        log.push(json!({ "metadata-file": file, "timestamp-ms": table.last_updated_ms }));
        log.drain(..log.len().saturating_sub(VERSIONS_KEPT as usize - 1));
    }
    table.last_updated_ms = commit.time_ms;
    table.properties.extend(commit.properties.clone());
    if let Some((_, schema)) = &commit.schema {
        table.current_schema_id = schema.schema_id;
        table.last_column_id = table.last_column_id.max(schema.last_id());
        table.schemas.push(schema.clone());
    }
    if let Some(snapshot) = &commit.snapshot {
        let (snapshot_id, timestamp_ms) = (snapshot.snapshot_id, snapshot.timestamp_ms);
        let main = Reference { snapshot_id, kind: "branch".to_owned(), others: Default::default() };
        table.refs.insert(MAIN.to_owned(), main);
        table.current_snapshot_id = Some(snapshot_id);
        table.last_sequence_number = snapshot.sequence_number;
        table.snapshots.push(snapshot.clone());
        table.snapshot_log.push(SnapshotLogEntry { snapshot_id, timestamp_ms });
    }
    table.snapshots.retain(|snapshot| !commit.expired.contains(&snapshot.snapshot_id));
    // The log may have no gap, so it starts after the last snapshot that has gone.
    let last_gone =
        table.snapshot_log.iter().rposition(|it| commit.expired.contains(&it.snapshot_id));
    table.snapshot_log.drain(..last_gone.map_or(0, |index| index + 1));
    table
}
