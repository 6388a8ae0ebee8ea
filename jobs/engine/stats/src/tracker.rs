//! Feeds the dataflow from a home's journals, and answers queries from its output.

use std::collections::BTreeMap;

use logferry_home::journal::Event;
use logferry_home::{Home, HomeError, Id, Job};
use logferry_record::{ShardId, Timestamp};

use crate::computation::{
    Attempt, Computation, DAY, MINUTE, Period, Row, round_down, single_thread_worker,
};
use crate::follower::JournalFollower;
use crate::lag::{LagHistory, peaks};
use crate::report::{MINUTES_MAX, Minute, Report, ShardReport, StatsQuery, Windows};
use crate::sums::Sums;

/// Statistics that are worked out on the caller's thread. It reads only the jobs it is asked about.
pub struct Tracker {
    home: Home,
    computation: Computation,
    shards: BTreeMap<(Id, ShardId), (JournalFollower, LagHistory)>,
}

impl Tracker {
    /// A tracker that has read nothing yet.
    pub fn new(home: Home) -> Self {
        Self {
            home,
            computation: Computation::new(single_thread_worker()),
            shards: BTreeMap::new(),
        }
    }

    /// The figures, with every attempt that was journaled before the call.
    pub fn report(&mut self, query: &StatsQuery) -> Result<Report, HomeError> {
        let StatsQuery { job, shard, minutes, lag } = query;
        let shards = self.catch_up(job, *shard)?;
        let now = self.home.now();
        self.computation.advance(now, Vec::new());

        let totals = |shard, period| self.computation.totals(Row { job: job.id, shard, period });
        let windows = |shard| Windows {
            last_5_minutes: totals(shard, Period::Last5Minutes),
            last_hour: totals(shard, Period::LastHour),
            last_day: totals(shard, Period::LastDay),
        };
        let starts = (0..MINUTES_MAX.min(*minutes)).rev();
        let starts = starts.map(|back| round_down(now, MINUTE) - back * MINUTE);
        let starts: Vec<_> = starts.filter(|&start| start + MINUTE > job.created).collect();
        let histories: Vec<_> = shards.iter().map(|&id| &self.shards[&(job.id, id)].1).collect();
        let minutes = starts.iter().zip(peaks(&histories, &starts, now, *lag));
        let minutes = minutes.map(|(&minute, lag)| Minute {
            minute,
            lag_seconds: lag.as_secs(),
            totals: totals(*shard, Period::Minute(minute)),
        });
        let of_shard = |&shard| ShardReport { shard, windows: windows(Some(shard)) };
        Ok(Report {
            job: job.name.clone(),
            time: now,
            windows: windows(*shard),
            shards: shards.iter().map(of_shard).collect(),
            minutes: minutes.collect(),
        })
    }

    /// Takes in what is new in the job's journals, or in one of them. Returns their shards.
    pub(crate) fn catch_up(
        &mut self,
        job: &Job,
        only: Option<ShardId>,
    ) -> Result<Vec<ShardId>, HomeError> {
        let Some(source) = job.source else {
            return Err(HomeError::Refused(format!("ingest job {} has no tasks", job.name)));
        };
        let (catalog, now) = (self.home.catalog(), self.home.now());
        let source = catalog.logstore_by_id(source)?;
        let shards = match only {
            Some(shard) => vec![source.shard(shard)?.id],
            None => source.shards.iter().map(|shard| shard.id).collect(),
        };
        // The clock was set back, and a dataflow's time cannot be.
        if self.computation.time() > now + MINUTE {
            *self = Self::new(self.home.clone());
        }
        for &shard in &shards {
            let caught_up = self.follow(job, shard, now);
            caught_up.map_err(|error| error.at(format_args!("job {}, shard {shard}", job.name)))?;
        }
        Ok(shards)
    }

    fn follow(&mut self, job: &Job, shard: ShardId, now: Timestamp) -> Result<(), HomeError> {
        let open = || {
            (
                JournalFollower::new(self.home.journal(&job.shard_folder(shard))),
                LagHistory::default(),
            )
        };
        let (follower, lag) = self.shards.entry((job.id, shard)).or_insert_with(open);
        lag.forget_before(now - DAY);
        follower.catch_up(now - DAY, |events| {
            let attempts = events.iter().filter_map(|event| {
                let (ended, sums) = match event {
                    Event::Done(done) => {
                        lag.add(done);
                        (done.finished, Sums::of_done(done))
                    }
                    Event::Failed(failure) => (failure.finished, Sums::of_failure()),
                    _ => return None,
                };
                Some((Attempt { job: job.id, shard, ended }, sums))
            });
            self.computation.advance(now, attempts.collect());
        })
    }

    /// Drops what has expired, and deleted jobs' journals. Their totals expire in time.
    pub(crate) fn forget_expired(&mut self, jobs: &[Id]) {
        self.shards.retain(|(job, _), _| jobs.contains(job));
        self.computation.advance(self.home.now(), Vec::new());
    }
}
