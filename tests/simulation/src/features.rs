//! Which jobs and accidents a seed has. Each takes only some, which keeps it quick, and keeps one
//! feature from always hiding what another would show.

use std::time::Duration;

use fastrand::Rng;

pub const YEAR: Duration = Duration::from_secs(365 * 86_400);

#[derive(Debug)]
pub struct Features {
    /// The jobs. `late` may be created only after the others have run.
    pub jobs: Vec<&'static str>,
    /// Each process has from one to this many workers.
    pub workers_max: u64,
    /// The `partition` and `partition_time` under which `archive` and `tidy` write markers.
    pub markers: Option<(&'static str, &'static str)>,
    /// Whether the ETL job has a `key_field`, and so must keep each key in order.
    pub routes_by_key: bool,
    pub logs_triggers: bool,
    pub replays: bool,
    /// The `start_at` of `late`: `begin`, `end`, or else this many seconds after the start.
    pub late_start: Result<&'static str, i64>,
    /// Whether shipping jobs have `columns`, which edits change.
    pub has_columns: bool,
    /// Whether `archive` has a `where`.
    pub has_filters: bool,
    /// Whether the missing bucket may be created.
    pub bucket_appears: bool,
    /// Whether the home is replaced by an earlier copy of itself.
    pub restores: bool,
    /// Whether shipping jobs compact, and people run `compact` and `rewrite`.
    pub replaces: bool,
    /// How far ahead a wrong clock is.
    pub clock_jump: Option<Duration>,
    /// Whether every clock can be wrong for a while, and not only the producer's.
    pub all_clocks_jump: bool,
    /// The `max_size` of `raw` and `clean`.
    pub max_size: Option<u64>,
    /// Whether records are large, and a short backlog fills the disk for good.
    pub has_small_disk: bool,
}

impl Features {
    pub fn draw(random: &mut Rng, has_disk: bool, seed: u64) -> Self {
        let jobs: &[&[&str]] = &[
            &["archive"],
            &["archive"],
            &["late"],
            &["late"],
            &["archive", "late"],
            &["parse"],
            &["parse"],
            &["parse", "tidy"],
            &["parse", "tidy"],
            &["archive", "late", "parse", "tidy"],
        ];
        let mut jobs = random.choice(jobs).unwrap().to_vec();
        jobs.extend((random.u8(..6) == 0).then_some("files"));
        // With one job, a seed gets further with its replaces.
        if seed.is_multiple_of(5) {
            jobs = vec!["archive"];
        }
        // What an ETL or ingest job wrote after the copy, it rightly writes again.
        let restores = jobs == ["archive"] && random.bool();
        let has_filters = seed % 3 == 1 && jobs.contains(&"archive");
        jobs.extend((has_filters && !restores).then_some("twin"));
        let partitions = ["%Y%m%d%H%M/part", "%Y%m%d%H%M/{key}/part", "%Y%m%d%H%M%S/part"];
        let layout =
            (random.choice(partitions).unwrap(), random.choice(["receive", "event"]).unwrap());
        // The first jump is too small to be reported, and the second passes by itself.
        let jumps = [Duration::from_secs(40), Duration::from_secs(600), YEAR, YEAR];
        let clock_jump = random.choice(jumps).filter(|_| random.u8(..4) == 0);
        let all_clocks_jump = clock_jump.is_some() && random.u8(..3) == 0;
        let late_starts = [Ok("begin"), Ok("begin"), Ok("end"), Err(random.i64(0..6))];
        // After a leap of its clock, a process rightly makes no room for an hour.
        let limit = if all_clocks_jump || restores { None } else { Some(random.u8(..12)) };
        let has_small_disk = limit == Some(2) && has_disk && !jobs.contains(&"files");
        Self {
            // The ledger never expires, and would fill a small disk.
            replaces: seed % 5 < 2 && !has_small_disk,
            workers_max: random.u64(1..=3),
            markers: (random.u8(..3) == 0).then_some(layout),
            routes_by_key: random.u8(..3) > 0,
            logs_triggers: random.u8(..4) == 0,
            replays: jobs.contains(&"parse") && random.bool(),
            late_start: random.choice(late_starts).unwrap(),
            has_columns: random.u8(..3) == 0,
            bucket_appears: random.u8(..4) == 0,
            restores,
            has_filters,
            clock_jump,
            all_clocks_jump,
            max_size: matches!(limit, Some(0 | 1)).then(|| random.u64(1024..2048)),
            has_small_disk,
            jobs,
        }
    }

    /// Whether faults may depend on the lengths of entries. An ingest job journals file ids, whose
    /// digits come from the real file system, and a seed must take the same course each time.
    pub fn has_repeatable_lengths(&self) -> bool {
        !self.has("files")
    }

    /// Whether the home can refuse records until its backlog has expired.
    pub fn can_fill_up(&self) -> bool {
        self.max_size.is_some() || self.has_small_disk
    }

    pub fn has(&self, job: &str) -> bool {
        self.jobs.contains(&job)
    }
}
