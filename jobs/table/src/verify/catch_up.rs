//! Moves a shard's journal past the records that windows found in the bucket hold.
//!
//! Tasks finish in order and whole. So any record among those that is in no object is shipped here:
//! a partition or a window whose upload was interrupted, and the rest of a task that was cut after
//! the restore. Those objects get keys that name just their own range, so after a crash they are
//! found and adopted like the others.

use foldhash::HashSet;
use logferry_home::journal::{Cut, Done, Event, Journal, KeyFormat, Object, Output};
use logferry_home::{BatchHeader, Bookmark, ErrorKind, Gap, SpecVersion, TaskError};
use logferry_objects::WindowId;
use logferry_record::ShardId;
use logferry_runtime::runtime;

use super::coverage::{Coverage, FoundWindow};
use super::encoding::{Window, count_filtered, read_range};
use super::report::{Change, ChangeKind, rows};
use crate::error::TableError;
use crate::ship_job::ShipJob;

/// The tasks that adoption finishes in one shard.
pub(super) struct CatchUp {
    pub shard: ShardId,
    journal: Journal,
    /// The journal's open tasks when this was planned.
    open: Vec<Cut>,
    /// The first of those, and then perhaps a new one.
    cuts: Vec<Cut>,
    /// How many records the found windows hold.
    pub covered: u64,
    /// The objects that were written for the other records.
    pub written: Vec<(SpecVersion, Object)>,
}

impl CatchUp {
    /// Writes what is needed beside `found`, which are in order. `None` if they hold nothing that
    /// the job has yet to ship. Records that they may or may not hold are named in `changes`.
    pub fn prepare(
        ship_job: &ShipJob,
        shard: ShardId,
        found: &[FoundWindow],
        changes: &mut Vec<Change>,
    ) -> Result<Option<Self>, TableError> {
        let (home, source, job) = (&ship_job.home, ship_job.source()?, ship_job.job());
        // The shard may have been made after the backup.
        let Ok(info) = source.shard(shard) else { return Ok(None) };
        let (handle, mut journal) =
            (home.shard(&source, shard)?, home.journal(&job.shard_folder(shard)));
        let progress = journal.refresh()?.clone();
        let start = match progress.done_to() {
            Some(done_to) => done_to,
            None => home.backlog(&job, &source, shard)?.done_to,
        };
        let mut begins = Vec::new();
        for window in found {
            if let Some(begin) = window.begin(&handle, start.max(info.floor))? {
                begins.push((begin, window.with_likeliest_filter(ship_job, &handle)?));
            }
        }
        let mut ranges = Vec::new();
        for (index, &(begin, ref window)) in begins.iter().enumerate() {
            let next =
                begins[index..].iter().map(|it| it.0).find(|next| next.cursor > begin.cursor);
            let coverage = window.coverage(ship_job, &handle, begin, next)?;
            changes.extend(doubt(ship_job, window, &coverage)?);
            changes.extend(belief(ship_job, window, &coverage)?);
            ranges.push((begin, coverage.end, window));
        }
        let foreign = ranges.iter().filter(|(.., window)| !window.is_in_flight);
        let Some(limit) = foreign.map(|&(_, end, _)| end).max() else { return Ok(None) };

        let open = Vec::from_iter(progress.open.iter().map(|open| open.cut));
        let mut cuts =
            Vec::from_iter(open.iter().copied().filter(|cut| cut.begin.cursor < limit.cursor));
        let mut this =
            Self { shard, journal, open, cuts: Vec::new(), covered: 0, written: Vec::new() };
        let cut_to = progress.cut_to.unwrap_or(start);
        if cut_to.cursor < limit.cursor {
            let pieces = this.pieces(ship_job, cut_to, limit)?;
            let (Some(first), Some(last)) = (pieces.first(), pieces.last()) else {
                return Ok(None);
            };
            cuts.push(Cut {
                task: progress.next_task,
                begin: cut_to,
                end: limit,
                last_time: last.last_time,
                ..*first
            });
        }
        let (mut next, Some(end)) = (start, cuts.last().map(|cut| cut.end)) else {
            return Ok(None);
        };
        for (begin, covered_to, window) in ranges.into_iter().filter(|it| it.0.cursor < end.cursor)
        {
            if covered_to.cursor > next.cursor {
                this.ship(ship_job, next, begin)?;
                this.complete(ship_job, window, begin.max(next), covered_to)?;
                next = covered_to;
            }
        }
        this.ship(ship_job, next, end)?;
        Ok(Some(Self { cuts, ..this }))
    }

    /// Divides a range into windows of the present version, which end where open tasks do.
    fn pieces(
        &self,
        ship_job: &ShipJob,
        begin: Bookmark,
        end: Bookmark,
    ) -> Result<Vec<Cut>, TableError> {
        let version = ship_job.job().version();
        let (spec, plan, mut pieces) =
            (ship_job.spec(version)?, ship_job.plan(version)?, Vec::<Cut>::new());
        for read in read_range(ship_job, self.shard, begin, end.cursor)? {
            let BatchHeader { begin, end, time, .. } = read?.0;
            let has_room = |piece: &&mut Cut| {
                time < piece.first_time + spec.interval
                    && end.raw_bytes - piece.begin.raw_bytes <= spec.size
                    && plan
                        .layout
                        .boundary_after(piece.first_time)
                        .is_none_or(|boundary| time < boundary)
                    && self.open.iter().all(|open| open.end.cursor != begin.cursor)
            };
            match pieces.last_mut().filter(has_room) {
                Some(piece) => (piece.end, piece.last_time) = (end, time),
                None => pieces.push(Cut {
                    task: 0,
                    begin,
                    end,
                    first_time: time,
                    last_time: time,
                    version,
                    key_format: KeyFormat::Range,
                    endpoint: None,
                }),
            }
        }
        Ok(pieces)
    }

    /// Ships a range that no found window holds.
    fn ship(
        &mut self,
        ship_job: &ShipJob,
        mut begin: Bookmark,
        end: Bookmark,
    ) -> Result<(), TableError> {
        // A running job may be uploading a whole open task too, so that keeps its own keys.
        let whole = self
            .open
            .iter()
            .filter(|cut| begin.cursor <= cut.begin.cursor && cut.end.cursor <= end.cursor);
        for cut in Vec::from_iter(whole.copied()) {
            self.ship_pieces(ship_job, begin, cut.begin)?;
            match self.write(ship_job, cut, (cut.begin, cut.end), |_| true)? {
                Err(error) if error.kind == ErrorKind::Unencodable => {
                    self.ship_pieces(ship_job, cut.begin, cut.end)?
                }
                written => written?,
            }
            begin = cut.end;
        }
        self.ship_pieces(ship_job, begin, end)
    }

    fn ship_pieces(
        &mut self,
        ship_job: &ShipJob,
        begin: Bookmark,
        end: Bookmark,
    ) -> Result<(), TableError> {
        for cut in self.pieces(ship_job, begin, end)? {
            self.write(ship_job, cut, (cut.begin, cut.end), |_| true)??;
        }
        Ok(())
    }

    /// Writes the partitions that `window` lacks, for the part of it that the shard has.
    fn complete(
        &mut self,
        ship_job: &ShipJob,
        window: &FoundWindow,
        begin: Bookmark,
        end: Bookmark,
    ) -> Result<(), TableError> {
        let filtered = count_filtered(ship_job, window.version, self.shard, (begin, end))?;
        let (plan, records) =
            (ship_job.plan(window.version)?, end.records - begin.records - filtered);
        self.covered += records;
        if !window.objects.keys().all(|key| plan.layout.matches(key)) {
            // Without the layout that wrote them, only their size can show that none is lacking.
            let key = window.objects.keys().next().filter(|_| window.rows() < records);
            return key.map_or(Ok(()), |key| {
                Err(TableError::Failed(format!(
                    "{} fits none of the job's definitions, and its window seems incomplete; run the job \
                     once with the job file that wrote it, and adopt again",
                    plan.url_of(key)
                )))
            });
        } else if plan.layout.partition_of_window(window.id.first_time).is_none() {
            let before = self.written.len();
            let found =
                HashSet::from_iter(window.objects.keys().map(|it| plan.without_attempt(it)));
            self.write(ship_job, window.cut(), (begin, end), |key| !found.contains(key))??;
            self.covered -=
                self.written[before..].iter().map(|(_, object)| object.rows).sum::<u64>();
        }
        Ok(())
    }

    /// Encodes `range` under the keys of `cut`, and uploads the objects that are wanted.
    fn write(
        &mut self,
        ship_job: &ShipJob,
        cut: Cut,
        (begin, end): (Bookmark, Bookmark),
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Result<(), TaskError>, TableError> {
        let window = Window { ship_job, plan: ship_job.plan(cut.version)?, shard: self.shard, cut };
        Ok(window.objects(read_range(ship_job, self.shard, begin, end.cursor)?, |object, spool| {
            if is_wanted(&object.key) {
                let key = window.plan.attempt_key(object.key, &spool);
                let stored = runtime().block_on(window.plan.publish(&key, spool, object.digest))?;
                self.written.push((
                    cut.version,
                    Object { key, bytes: stored.bytes, checksum: stored.checksum, ..object },
                ));
            }
            Ok(())
        }))
    }

    /// Whether `window` is one of the tasks that it finishes.
    pub fn finishes(&self, window: WindowId) -> bool {
        self.cuts.iter().any(|cut| WindowId::of(self.shard, cut) == window)
    }

    /// Journals the tasks as done. False if the job has cut or finished a task meanwhile, or has
    /// changed its filter.
    pub fn commit(&mut self, ship_job: &ShipJob) -> Result<bool, TableError> {
        let (now, gaps) =
            (ship_job.home.now(), ship_job.job().gaps_in(&*ship_job.source()?, self.shard));
        let (next_task, mut events) = (self.journal.state().next_task, Vec::new());
        for &cut in &self.cuts {
            let skipped = Gap::records_between(&gaps, cut.begin, cut.end);
            let filtered = count_filtered(ship_job, cut.version, self.shard, (cut.begin, cut.end))?;
            let records = cut.records() - skipped - filtered;
            let output = Output {
                started: now,
                attempt: 1,
                records,
                adopted: records,
                skipped,
                filtered,
                ..Output::default()
            };
            // Tasks are done in order, so the open ones come before the new cut.
            events.extend((cut.task == next_task).then_some(Event::Cut(cut)));
            events.push(Event::Done(Done { cut, output, finished: now }.into()));
        }
        // A job that is held journals its failures, which change nothing here.
        let is_fenced = |journal: &Journal| {
            self.cuts
                .iter()
                .any(|it| it.task == next_task && it.version < journal.state().cuts_from)
        };
        while !is_fenced(&self.journal) {
            if self.journal.append(events.clone())? {
                return Ok(true);
            }
            let progress = self.journal.state();
            if progress.next_task != next_task
                || !progress.open.iter().map(|open| &open.cut).eq(&self.open)
            {
                break;
            }
        }
        Ok(false)
    }
}

/// Says which records are shipped although `window` may hold them.
fn doubt(
    ship_job: &ShipJob,
    window: &FoundWindow,
    &Coverage { end, doubtful_end, .. }: &Coverage,
) -> Result<Option<Change>, TableError> {
    let filtered =
        count_filtered(ship_job, ship_job.job().version(), window.id.shard, (end, doubtful_end))?;
    let records = doubtful_end.records.saturating_sub(end.records + filtered);
    let Some(key) = window.objects.keys().next().filter(|_| records > 0) else { return Ok(None) };
    let (url, shard) = (ship_job.plan(window.version)?.url_of(key), window.id.shard);
    // Logged at once as well, since an adoption that fails later prints no changes.
    tracing::warn!(
        "job {}, shard {shard}: rows of {url} may be shipped twice; check for duplicates",
        ship_job.job().name
    );
    let message = format!(
        "may hold the {} at cursors {} to {}, but neither its key nor its rows \
         prove it; they are shipped, so check for duplicates",
        rows(records),
        end.cursor,
        doubtful_end.cursor,
    );
    Ok(Some(Change { shard: Some(shard), ..Change::at(&url, ChangeKind::Doubtful, message) }))
}

/// Says which records are not shipped although only the key of a rewritten `window` has them.
fn belief(
    ship_job: &ShipJob,
    window: &FoundWindow,
    &Coverage { end, believed_from, .. }: &Coverage,
) -> Result<Option<Change>, TableError> {
    let (Some(from), Some(key)) =
        (believed_from.filter(|from| from.cursor < end.cursor), window.replaced.keys().next())
    else {
        return Ok(None);
    };
    let url = ship_job.plan(window.version)?.url_of(key);
    let message = format!(
        "was rewritten, so only its key shows that it held the {} at cursors {} to {}; they are not \
         shipped again. If the clock was set back at the restore, check that they are in the table",
        rows(end.records - from.records),
        from.cursor,
        end.cursor,
    );
    tracing::warn!("job {}: {url} {message}", ship_job.job().name);
    let change = Change::at(&url, ChangeKind::Assumed, message);
    Ok(Some(Change { shard: Some(window.id.shard), ..change }))
}
