//! What people and their programs do: write records, edit jobs, and split and merge shards. Any of
//! it may fail half-way.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::time::Duration;

use logferry_bucket::BucketSpec;
use logferry_home::{Home, HomeError, Logstore, Name, ProducerSequence, TargetShard};
use logferry_record::{BatchBuilder, HashKey, Origin, Value};
use logferry_spec::{ApplyError, Named};
use serde_json::json;

use crate::bucket::MISSING;
use crate::world::{FIRST_MOMENT, World};

/// The most ranges of a shard that the ETL job is allowed at once.
pub const CONCURRENCY_MAX: u64 = 2;
/// More shards would only make a seed slower.
const SHARDS_MAX: usize = 6;

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// One append. Records are numbered from zero in the order that they were first sent.
#[derive(Clone)]
pub struct Write {
    pub numbers: Range<u64>,
    pub key: &'static str,
    pub is_acknowledged: bool,
    aim: TargetShard,
    /// With a stamp it is sent until it is acknowledged, and without one only once.
    stamp: Option<ProducerSequence>,
}

pub struct Users {
    /// Whether the ETL job has a `key_field`, and so must keep each key in order.
    pub routes_by_key: bool,
    pub logs_triggers: bool,
    /// The `start_at` and `end_at` of the job `late`.
    span: [serde_json::Value; 2],
    pub writes: RefCell<Vec<Write>>,
    /// The producer's home, which it keeps open until a call fails.
    producer: RefCell<Option<Home>>,
    is_writing: Cell<bool>,
}

impl Users {
    pub fn new(random: &mut fastrand::Rng) -> Self {
        let start = FIRST_MOMENT.seconds() + random.i64(0..8);
        let start_at = random.choice([json!("begin"), json!("end"), json!(start)]).unwrap();
        let ends = start_at != "end" && random.bool();
        Self {
            span: [start_at, json!(ends.then_some(start + random.i64(1..8)))],
            routes_by_key: random.u8(..3) > 0,
            logs_triggers: random.u8(..4) == 0,
            writes: RefCell::default(),
            producer: RefCell::default(),
            is_writing: Cell::default(),
        }
    }

    pub fn set_up(&self, world: &World) {
        let home = world.open_home("set-up".into()).unwrap();
        for (logstore, expires) in
            [("raw", true), ("clean", true), ("dead", false), ("triggers", false)]
        {
            let ttl = (expires && world.chance(600)).then(|| Duration::from_secs(world.draw(1..4)));
            let new = Logstore::new(name(logstore), world.draw(1..=2) as u32, ttl, home.now());
            home.create_logstore(new.unwrap()).unwrap();
        }
        for job in ["archive", "parse", "tidy"] {
            self.define(world, &home, job, true).unwrap();
        }
        if world.chance(250) {
            self.define(world, &home, "late", true).unwrap();
        }
    }

    /// Sends the write that is owed again, or else a new one. True if it is acknowledged.
    pub fn write(&self, world: &World) -> bool {
        if self.is_writing.replace(true) {
            return false;
        }
        let home = self.producer.take().map_or_else(|| world.open_home("the producer".into()), Ok);
        let home = home.and_then(|home| self.send(world, &home).map(|()| home));
        self.is_writing.set(false);
        self.producer.replace(home.ok());
        self.producer.borrow().is_some()
    }

    /// Whether the last write is yet to be sent again.
    pub fn owes_a_write(&self) -> bool {
        self.writes.borrow().last().is_some_and(|it| it.stamp.is_some() && !it.is_acknowledged)
    }

    fn send(&self, world: &World, home: &Home) -> Result<(), HomeError> {
        if self.owes_a_write() {
            world.count("write sent again", 1);
        } else {
            let first = self.writes.borrow().last().map_or(0, |last| last.numbers.end);
            let key = world.pick(&["a", "b", "c", "d", "e"]);
            let stamp = ProducerSequence { key: "producer".into(), number: first, expires: None };
            self.writes.borrow_mut().push(Write {
                numbers: first..first + world.draw(1..=4),
                key,
                is_acknowledged: false,
                aim: TargetShard::by_key(
                    home.catalog().logstore(&name("raw"))?,
                    HashKey::of(key.as_ref()),
                ),
                stamp: world.chance(600).then_some(stamp),
            });
        }
        let Write { numbers, key, aim, stamp, .. } = self.writes.borrow().last().unwrap().clone();
        let (mut batches, mut builder) = (Vec::new(), BatchBuilder::default());
        for n in numbers.clone() {
            let (number, bulk) = (n.to_string(), "x".repeat(300));
            let fields = [
                ("n", Value::json(number.as_bytes())),
                ("key", Value::text(key)),
                ("content", Value::text(if n % 11 == 5 { "no JSON" } else { r#"{"ok":1}"# })),
                ("bulk", Value::text(&bulk)),
            ];
            builder.push(None, &Origin::default(), fields);
            batches.extend((n % 3 == 0 || n + 1 == numbers.end).then(|| builder.finish().unwrap()));
        }
        home.append(&aim, batches.into(), stamp.as_ref(), None)?;
        self.writes.borrow_mut().last_mut().unwrap().is_acknowledged = true;
        world.tell("acknowledged write", format_args!("of {numbers:?}, key {key}"));
        Ok(())
    }

    /// Runs one command that changes the catalog, in a process of its own.
    pub fn administer(&self, world: &World) {
        let Ok(home) = world.open_home("a command".into()) else { return };
        let job = world.pick(&["archive", "archive", "parse", "parse", "tidy", "late", "late"]);
        let result = match world.draw(..10) {
            0..5 => self.define(world, &home, job, false),
            5..9 => reshard(world, &home),
            _ => {
                let stopped = world.chance(500);
                world.tell(if stopped { "stop" } else { "resume" }, job);
                home.edit_job(&name(job), |job| job.stopped = stopped).map(drop)
            }
        };
        if let Err(HomeError::Damaged(error)) = result {
            panic!("a command found damage: {error}");
        }
    }

    /// Gives every job settings that can work, and starts it.
    pub fn fix_jobs(&self, world: &World) {
        let home = world.open_home("a command".into()).unwrap();
        for job in home.catalog().jobs.values() {
            self.define(world, &home, job.name.name(), true).unwrap();
            home.edit_job(&job.name, |job| job.stopped = false).unwrap();
        }
    }

    /// Creates or edits `job`. Unless the settings are to be `sound`, they may make it fail.
    fn define(&self, world: &World, home: &Home, job: &str, sound: bool) -> Result<(), HomeError> {
        let breaks = !sound && world.chance(200);
        let (kind, mut table) = match job {
            "parse" => ("etl", self.etl_table(world, breaks)),
            _ => ("ship", ship_table(world, job, breaks)),
        };
        table["name"] = job.into();
        table["size"] = world.pick(&["1KiB", "2KiB", "1MiB"]).into();
        table["interval"] = world.pick(&["1s", "1s", "3s"]).into();
        if job == "late" {
            [table["start_at"], table["end_at"]] = self.span.clone();
        }
        world.tell("edit", &table);

        let bucket = |url: &str| BucketSpec { url: url.into(), ..BucketSpec::default() };
        let buckets = [("one", "/one"), ("two", "/two"), ("missing", MISSING)];
        let buckets = buckets.map(|(name, url)| (name.to_owned(), bucket(url))).into();
        let named = Named { buckets, ..Named::default() };
        let definitions = logferry_spec::from_api(kind, &table, &named).unwrap();
        match logferry_spec::apply(home, &definitions) {
            Ok(_) => Ok(()),
            Err(ApplyError::Home(error)) => Err(error),
            Err(ApplyError::Refused(error)) => panic!("{error}"),
        }
    }

    /// The versions answer differently: a record that does not parse is copied, set aside or held.
    fn etl_table(&self, world: &World, holds: bool) -> serde_json::Value {
        let parse = json!({ "template": "parse", "parameter": { "format": "json" } });
        let mut table = json!({
            "logstore": "raw",
            "target": "clean",
            "function": parse,
            "max_retries": 1,
            "concurrency": world.draw(1..=CONCURRENCY_MAX),
            "key_field": self.routes_by_key.then_some("key"),
            "log_logstore": self.logs_triggers.then_some("triggers"),
        });
        if !holds && world.chance(300) {
            table["function"] = json!({ "template": "replicate" });
        } else if !holds {
            (table["on_failure"], table["dead_letter"]) = ("dead_letter".into(), "dead".into());
        }
        table
    }
}

fn ship_table(world: &World, job: &str, has_no_bucket: bool) -> serde_json::Value {
    json!({
        "logstore": if job == "tidy" { "clean" } else { "raw" },
        "bucket": if has_no_bucket { "missing" } else { world.pick(&["one", "one", "two"]) },
        "prefix": job,
        "partition": world.pick(&["%H/%M", "%H/%M", "%H%M/%S/part", "{key}/%H"]),
        "partition_time": world.pick(&["first_receive", "first_receive", "receive", "event"]),
        // The last drain would withhold what the ETL job has just given to `tidy`.
        "delay": if job != "tidy" && world.chance(250) { "2s" } else { "0s" },
    })
}

fn reshard(world: &World, home: &Home) -> Result<(), HomeError> {
    let logstore = name(world.pick(&["raw", "raw", "clean", "clean", "dead", "triggers"]));
    let logstore = home.catalog().logstore(&logstore)?.clone();
    let shard = world.pick(&Vec::from_iter(logstore.writable()));
    let place = format_args!("of {}, shard {}", logstore.name, shard.id);
    if logstore.shards.len() >= SHARDS_MAX {
        Ok(())
    } else if logstore.writable().any(|it| it.range.begin == shard.range.end) && world.chance(600) {
        world.tell("merge", place);
        home.merge_shard(&logstore.name, shard.id).map(drop)
    } else {
        world.tell("split", place);
        home.split_shard(&logstore.name, shard.id, &[]).map(drop)
    }
}
