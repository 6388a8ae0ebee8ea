//! Reads the journals, checks that they add up, and ticks what they record off the inventory.

use std::collections::BTreeMap;
use std::sync::Arc;

use logferry_home::journal::{Cut, Done, Event, Object};
use logferry_home::{Name, SpecVersion};
use logferry_objects::ShipPlan;
use logferry_record::{Cursor, HashKey, ShardId, Timestamp};

use super::inventory::Inventory;
use super::objects::Expected;
use super::{Audit, Finding, Kind};
use crate::error::TableError;
use crate::markers::MARKER_NAME;
use crate::ship_job::ShipJob;

/// Whether the marker of a bucket's directory must list what is journaled at a shard's position.
type IsPromised<'a> = &'a dyn Fn(ShardId, u64, &str, &str) -> bool;

/// A directory that has, or will have, a marker.
pub(super) struct Period {
    pub directory: String,
    pub end: Timestamp,
    /// A version that names its bucket.
    pub version: SpecVersion,
    /// Whether the job has marked it, and does not mean to do so again.
    pub is_marked: bool,
    /// The objects that its marker should list and does not.
    unlisted: u64,
    /// Those that it lists with other rows than they have.
    miscounted: u64,
}

pub(super) struct Tally<'a> {
    audit: Audit,
    /// What no journal has accounted for so far.
    inventory: Inventory,
    is_promised: IsPromised<'a>,
    /// By the URL of the marker.
    periods: BTreeMap<String, Period>,
    plans: BTreeMap<SpecVersion, Arc<ShipPlan>>,
    /// How the keys of unfinished tasks end.
    unfinished: Vec<String>,
}

impl<'a> Tally<'a> {
    pub fn new(job: &Name, inventory: Inventory, is_promised: IsPromised<'a>) -> Self {
        let (tasks, unfinished_tasks, objects, rows, bytes, rewritten, markers, faults) =
            Default::default();
        let audit = Audit {
            job: job.clone(),
            tasks,
            unfinished_tasks,
            objects,
            rows,
            bytes,
            rewritten,
            markers,
            faults,
        };
        let (periods, plans, unfinished) = Default::default();
        Self { audit, inventory, is_promised, periods, plans, unfinished }
    }

    /// Goes through one shard's journal, and hands each object to `inspect`.
    pub fn read(
        &mut self,
        ship_job: &mut ShipJob,
        shard: ShardId,
        inspect: &dyn Fn(Expected) -> Result<(), TableError>,
    ) -> Result<(), TableError> {
        let job = ship_job.job();
        // A job that starts at a time passes over what was received before it.
        let mut done_to = job.start_time.is_none().then(|| job.start_in(shard).cursor);
        let mut open = BTreeMap::new();
        ship_job.replay(shard, |ship_job, position, event| {
            match event {
                Event::Cut(cut) => drop(open.insert(cut.task, cut)),
                Event::Replan(task, version) => {
                    open.entry(task).and_modify(|cut| cut.version = version);
                }
                Event::Done(done) => {
                    open.remove(&done.cut.task);
                    self.check_range(shard, &done.cut, &mut done_to);
                    self.check_rows(shard, &done);
                    let plan = self.plan(ship_job, done.cut.version)?;
                    for object in &done.output.objects {
                        self.tick_off(&plan, shard, position, done.cut.version, object);
                        inspect(Expected {
                            plan: plan.clone(),
                            shard,
                            cut: done.cut,
                            object: object.clone(),
                        })?;
                    }
                }
                Event::Result(..) | Event::Failed(_) => {}
            }
            Ok(())
        })?;
        for cut in open.values() {
            self.check_range(shard, cut, &mut done_to);
            self.audit.unfinished_tasks += 1;
            // A bucket that cannot even be opened has shown no key that needs accounting for.
            if let Ok(plan) = ship_job.plan(cut.version) {
                self.unfinished
                    .extend(plan.key(shard, cut, "").rsplit('/').next().map(String::from));
            }
        }
        Ok(())
    }

    fn plan(
        &mut self,
        ship_job: &mut ShipJob,
        version: SpecVersion,
    ) -> Result<Arc<ShipPlan>, TableError> {
        if !self.plans.contains_key(&version) {
            let plan = ship_job.plan(version)?;
            self.inventory
                .unlisted
                .remove(plan.url_of(&plan.prefix).trim_end_matches('/'))
                .map_or(Ok(()), Err)?;
            self.plans.insert(version, plan.into());
        }
        Ok(self.plans[&version].clone())
    }

    fn journal_fault(&mut self, shard: ShardId, message: String) {
        let (kind, shard) = (Kind::Journal, Some(shard));
        self.audit.faults.push(Finding { kind, object: None, shard, message, repaired: false });
    }

    fn check_range(&mut self, shard: ShardId, cut: &Cut, done_to: &mut Option<Cursor>) {
        let begin = cut.begin.cursor;
        match done_to.replace(cut.end.cursor) {
            Some(end) if end < begin => {
                self.journal_fault(shard, format!("no task has cursors {end} to {begin}"))
            }
            Some(end) if end > begin => {
                self.journal_fault(shard, format!("two tasks have cursors {begin} to {end}"))
            }
            _ => {}
        }
    }

    fn check_rows(&mut self, shard: ShardId, Done { cut, output, .. }: &Done) {
        let (rows, records) =
            (output.objects.iter().map(|object| object.rows).sum::<u64>(), cut.records());
        if rows != records {
            let (begin, end) = (cut.begin.cursor, cut.end.cursor);
            let message = format!(
                "cursors {begin} to {end} hold {records} records, and their objects {rows} rows"
            );
            self.journal_fault(shard, message);
        }
        self.audit.tasks += 1;
        self.audit.rows += rows;
    }

    fn tick_off(
        &mut self,
        plan: &ShipPlan,
        shard: ShardId,
        position: u64,
        version: SpecVersion,
        object: &Object,
    ) {
        self.audit.objects += 1;
        self.audit.bytes += object.bytes;
        self.inventory.objects.remove(&plan.url_of(&object.key));
        let Some((directory, end)) = object.period.clone() else { return };
        let url = plan.url_of(&format!("{directory}/{MARKER_NAME}"));
        let is_promised = (self.is_promised)(shard, position, &plan.bucket.to_string(), &directory);
        let marker = self.inventory.markers.get_mut(&url);
        if marker.is_none() && !is_promised {
            return;
        }
        let listed =
            marker.and_then(|marker| marker.rows.remove(&HashKey::of(object.key.as_bytes()).0));
        let fresh =
            Period { directory, end, version, is_marked: false, unlisted: 0, miscounted: 0 };
        let period = self.periods.entry(url).or_insert(fresh);
        period.is_marked |= is_promised;
        period.unlisted += u64::from(is_promised && listed.is_none());
        period.miscounted += u64::from(listed.is_some_and(|rows| rows != object.rows));
    }

    /// The audit so far, and the periods whose markers are at fault.
    pub fn finish(self) -> (Audit, Vec<(Period, Finding)>) {
        let Self { mut audit, mut inventory, periods, unfinished, .. } = self;
        let mut markers = Vec::new();
        for (url, period) in periods {
            let marker = inventory.markers.remove(&url);
            audit.markers += u64::from(marker.is_some());
            let fault = match marker {
                None => "is missing".to_owned(),
                Some(found) => match (found.fault.filter(|_| period.is_marked), found.rows.len()) {
                    (Some(fault), _) => fault.to_owned(),
                    (None, unknown @ 1..) => {
                        format!("lists objects that were not shipped there: {unknown}")
                    }
                    _ if period.unlisted > 0 => format!("leaves out objects: {}", period.unlisted),
                    _ if period.miscounted > 0 => {
                        format!("has wrong row counts: {}", period.miscounted)
                    }
                    _ => continue,
                },
            };
            markers.push((period, Finding::at(url, Kind::Marker, fault)));
        }
        let is_unfinished = |url: &String| unfinished.iter().any(|ending| url.ends_with(ending));
        let strays = inventory.objects.into_iter().filter(|url| !is_unfinished(url));
        let message = "bears the job's id, but no task wrote it; a reader may get its rows twice, so move it away";
        let strays = strays.map(|url| Finding::at(url, Kind::Stray, message));
        let misplaced = inventory.markers.into_iter().filter(|(_, found)| !found.rows.is_empty());
        let message = "is in a directory that is no period of the job; move it away";
        let mut left = Vec::from_iter(
            strays.chain(misplaced.map(|(url, _)| Finding::at(url, Kind::Stray, message))),
        );
        left.sort_by(|a, b| a.object.cmp(&b.object));
        audit.faults.extend(left);
        (audit, markers)
    }
}
