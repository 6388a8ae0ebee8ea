//! The logstores and the jobs' definitions. Each edit draws its settings afresh.

use std::time::Duration;

use bytes::Bytes;
use logferry_bucket::BucketSpec;
use logferry_home::{Home, HomeError, Logstore, Name};
use logferry_record::Timestamp;
use logferry_spec::{ApplyError, Definitions, Named};
use serde_json::{Value, json};

use crate::bucket::MISSING;
use crate::world::{START, World};
use crate::{filters, table};

/// The most ranges of a shard that the ETL job is allowed at once.
pub const CONCURRENCY_MAX: u64 = 2;
const SMALL_DISK_BYTES: usize = 3 << 20;
const SMALL_DISK_FREE_BYTES: usize = 350 << 10;

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// What a definition is to be like.
#[derive(Clone, Copy, PartialEq)]
pub enum Settings {
    Working,
    /// The job holds until it is edited again.
    Failing,
}

pub fn create_all(world: &World) {
    let (home, features) = (world.open_home("set-up").unwrap(), &world.features);
    let has_etl = features.has("parse");
    let has_triggers = has_etl && features.logs_triggers;
    let logstores =
        [("raw", true), ("clean", has_etl), ("dead", has_etl), ("triggers", has_triggers)];
    for (logstore, _) in logstores.into_iter().filter(|&(_, is_needed)| is_needed) {
        let may_expire = matches!(logstore, "raw" | "clean");
        let max_size = features.max_size.filter(|_| may_expire);
        let expires = may_expire && (features.can_fill_up() || world.chance(700));
        let ttl = expires.then(|| Duration::from_secs(world.draw(1..4)));
        let new = Logstore::new(name(logstore), world.draw(1..=2) as u32, ttl, home.now()).unwrap();
        home.create_logstore(Logstore { max_size, ..new }).unwrap();
    }
    if features.has("files") {
        world.log_files.append(world);
    }
    for &job in features.jobs.iter().filter(|&&job| job != "late" || world.chance(600)) {
        define(world, &home, job, Settings::Working).unwrap();
    }
    if features.has_small_disk {
        // The default for `--min-free` is a share of the disk, and has to suffice for journals.
        let ballast = vec![Bytes::from(vec![0; SMALL_DISK_BYTES - SMALL_DISK_FREE_BYTES])];
        home.store().put_blob("other/ballast", &ballast).unwrap();
        world.disk.set_free_bytes(Some(SMALL_DISK_FREE_BYTES as u64));
    }
}

/// Creates or edits `job`.
pub fn define(world: &World, home: &Home, job: &str, settings: Settings) -> Result<(), HomeError> {
    let definitions = match job {
        "files" => world.log_files.definitions(world),
        table::JOB => table::definitions(world),
        _ => {
            let mut all = Definitions::default();
            for (job, query) in filters::draw(world, job) {
                all.jobs.extend(reader_definitions(world, home, (job, query), settings).jobs);
            }
            all
        }
    };
    let added_columns = world.lake.added_columns.get();
    match logferry_spec::apply(home, &definitions) {
        Ok(_) => Ok(()),
        // It stalled while a later edit added a column, which it would now remove.
        Err(ApplyError::Refused(_)) if world.lake.added_columns.get() > added_columns => Ok(()),
        Err(ApplyError::Home(error)) => Err(error),
        Err(ApplyError::Refused(error)) => panic!("{error}"),
    }
}

/// A job that reads a logstore, with its `where`.
fn reader_definitions(
    world: &World,
    home: &Home,
    (job, query): (&str, Value),
    settings: Settings,
) -> Definitions {
    let (kind, mut table) = match job {
        "parse" => ("etl", etl_table(world, settings)),
        _ => ("ship", ship_table(world, job, settings)),
    };
    (table["name"], table["where"]) = (job.into(), query);
    table["size"] = world.pick(&["1KiB", "2KiB", "1MiB"]).into();
    table["interval"] = world.pick(&["1s", "1s", "3s"]).into();
    if job == "late" {
        [table["start_at"], table["end_at"]] = time_range(world, home);
    }
    world.log("edit", &table);

    let bucket = |url: &str| BucketSpec { url: url.into(), ..BucketSpec::default() };
    let buckets = [("one", "/one"), ("two", "/two"), ("missing", MISSING)];
    let buckets = buckets.map(|(name, url)| (name.to_owned(), bucket(url))).into();
    let named = Named { buckets, ..Named::default() };
    logferry_spec::from_api(kind, &table, &named).unwrap()
}

/// The `start_at` and `end_at` of `late`. An edit often moves its end, in either direction.
fn time_range(world: &World, home: &Home) -> [Value; 2] {
    let (start_at, offset) = match world.features.late_start {
        Ok(word) => (json!(word), 0),
        Err(offset) => (json!(START.seconds() + offset), offset),
    };
    let seconds = offset as u64 + world.pick(&[1, 1, 2, 4, 8, 86_400]);
    // An end that has passed is refused for a job that starts at the end.
    let mut end =
        (start_at != "end" && world.chance(850)).then(|| START + Duration::from_secs(seconds));
    if let Some(old) = home.catalog().jobs.get(&name("late")).map(|job| job.end_time) {
        end = if world.chance(500) { old } else { end };
        world.count("edit of end_at", u64::from(end != old));
    }
    let time = end.unwrap_or(Timestamp::MAX);
    world.history.end_times.update(|(earliest, latest)| (earliest.min(time), latest.max(time)));
    [start_at, json!(end.map(Timestamp::seconds))]
}

/// The versions answer differently: a record that does not parse is copied, set aside or held.
fn etl_table(world: &World, settings: Settings) -> Value {
    let mut table = json!({
        "logstore": "raw",
        "target": "clean",
        "function": { "template": "parse", "parameter": { "format": "json" } },
        "max_retries": 1,
        "concurrency": world.draw(1..=CONCURRENCY_MAX),
        "key_field": world.features.routes_by_key.then_some("key"),
        "log_logstore": world.features.logs_triggers.then_some("triggers"),
    });
    if settings == Settings::Working {
        (table["on_failure"], table["dead_letter"]) = ("dead_letter".into(), "dead".into());
        if world.chance(300) {
            table["function"] = json!({ "template": "replicate" });
        }
    }
    table
}

fn ship_table(world: &World, job: &str, settings: Settings) -> Value {
    let features = &world.features;
    let cannot_encode = settings == Settings::Failing && features.has_columns && world.chance(600);
    let has_no_bucket = settings == Settings::Failing && !cannot_encode;
    // The last drain would withhold what a job upstream has just delivered.
    let may_delay = job != "tidy" && !world.features.has("files");
    let mut table = json!({
        "logstore": if job == "tidy" { "clean" } else { "raw" },
        "bucket": if has_no_bucket { "missing" } else { world.pick(&["one", "one", "two"]) },
        "prefix": job,
        "partition": world.pick(&["%H/%M", "%H/%M", "%H%M/%S/part", "{key}/%H"]),
        "partition_time": world.pick(&["first_receive", "first_receive", "receive", "event"]),
        "delay": if may_delay && world.chance(250) { "2s" } else { "0s" },
    });
    if features.restores {
        // A restored home cannot know of places that later edits have shipped to.
        let partition = if features.routes_by_key { "{key}/%H" } else { "%H%M/%S/part" };
        let partition =
            if features.replaces && !features.routes_by_key { "%H/part" } else { partition };
        (table["partition"], table["partition_time"]) = (partition.into(), "first_receive".into());
        table["bucket"] = "one".into();
    }
    if features.replaces {
        table["compact"] = world.chance(800).into();
        table["compact_size"] = world.pick(&["4KiB", "1MiB"]).into();
        if !features.restores && world.chance(600) {
            table["partition"] = "%Y%m%d%H/part".into();
        }
    }
    if features.has_columns {
        let mut columns = vec![json!({ "name": "n", "type": "int64" }), json!("padding")];
        columns.extend(world.chance(500).then(|| json!("content")));
        columns.extend(cannot_encode.then(|| json!({ "name": "size", "type": "int64" })));
        (table["columns"], table["on_mismatch"]) = (columns.into(), "fail".into());
        world.count("edit of columns", u64::from(world.times("round") > 0));
    }
    if let Some((partition, time)) = world.features.markers.filter(|_| job != "late") {
        (table["partition"], table["partition_time"]) = (partition.into(), time.into());
        (table["markers"], table["grace"]) = (true.into(), "1s".into());
    }
    table
}
