//! What a logstore holds, shard by shard. It is worked out from the shards' ends, and reads no
//! records.

use logferry_home::{Home, HomeError, Logstore, Name, ShardInfo, ShardTail};
use logferry_record::{Cursor, HashKey, ShardId};
use serde::Serialize;

/// A logstore. Its sizes are of what has not expired.
#[derive(Serialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Description {
    pub logstore: Name,
    pub ttl_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_size_bytes: Option<u64>,
    pub records: u64,
    pub raw_bytes: u64,
    pub stored_bytes: u64,
    /// Those that read or write it.
    pub jobs: Vec<Name>,
    pub shards: Vec<ShardDescription>,
}

/// One of its shards.
#[derive(Serialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct ShardDescription {
    pub shard: ShardId,
    /// `readwrite` or `readonly`.
    pub status: &'static str,
    pub begin_key: HashKey,
    pub end_key: HashKey,
    pub begin_cursor: Cursor,
    pub end_cursor: Cursor,
    pub records: u64,
    pub raw_bytes: u64,
    pub stored_bytes: u64,
    pub last_receive_time: Option<String>,
    pub parents: Vec<ShardId>,
    /// Why its end cannot be read. Its sizes are then given as zero.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// `logstore` as it is now.
pub fn describe(home: &Home, logstore: &Logstore) -> Result<Description, HomeError> {
    let describe_shard = |info: &ShardInfo| {
        // One damaged shard must not hide the others.
        let (floor, (tail, error)) = (
            info.floor,
            match home.shard(logstore, info.id)?.tail() {
                Err(HomeError::Damaged(error)) => (
                    ShardTail { end: info.floor, ..ShardTail::default() },
                    Some(format!("{error}; run `logferry doctor`")),
                ),
                tail => (tail?, None),
            },
        );
        Ok(ShardDescription {
            shard: info.id,
            status: if info.children.is_empty() { "readwrite" } else { "readonly" },
            begin_key: info.range.begin,
            end_key: info.range.end,
            begin_cursor: floor.cursor,
            end_cursor: tail.end.cursor,
            records: tail.end.records.saturating_sub(floor.records),
            raw_bytes: tail.end.raw_bytes.saturating_sub(floor.raw_bytes),
            stored_bytes: tail.end.stored_bytes.saturating_sub(floor.stored_bytes),
            last_receive_time: (tail.end.records > 0 && error.is_none())
                .then(|| tail.time.datetime().format("%FT%TZ").to_string()),
            parents: info.parents.clone(),
            error,
        })
    };
    let shards =
        logstore.shards.iter().map(describe_shard).collect::<Result<Vec<_>, HomeError>>()?;
    let catalog = home.catalog();
    let jobs = catalog
        .jobs
        .values()
        .filter(|job| job.source.iter().chain(&job.outputs).any(|&id| id == logstore.id));
    Ok(Description {
        logstore: logstore.name.clone(),
        ttl_seconds: logstore.ttl.map(|ttl| ttl.as_secs()),
        max_size_bytes: logstore.max_size,
        records: shards.iter().map(|shard| shard.records).sum(),
        raw_bytes: shards.iter().map(|shard| shard.raw_bytes).sum(),
        stored_bytes: shards.iter().map(|shard| shard.stored_bytes).sum(),
        jobs: jobs.map(|job| job.name.clone()).collect(),
        shards,
    })
}
