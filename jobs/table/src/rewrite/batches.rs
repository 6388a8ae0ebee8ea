//! Reads a rewrite's objects a batch at a time, and replaces those of each batch that change in one
//! step. A kill loses at most the work on one batch.

use std::collections::{BTreeSet, HashSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use logferry_objects::{MergeError, Outcome, Rewriter, Rewritten, Written};

use super::report::{RewriteReport, RewriteTotals, SAMPLES_MAX};
use super::request::RewriteRequest;
use super::selection::{Chosen, Selection};
use crate::error::TableError;
use crate::ledger::{Action, LiveObject, LiveObjects, ObjectLedger, Origin, Purpose, Rewrite};
use crate::replace::{NewObject, Replaced, Replacement};

/// Each new object of a batch waits in a temporary file, or in a little memory.
const BATCH_OBJECTS_MAX: usize = 64;
const BATCH_BYTES_MAX: u64 = 512 << 20;
/// How often in a row another process may be first to replace a batch's objects.
const LOSSES_MAX: usize = 20;

pub(super) struct Batches<'a> {
    pub ledger: &'a mut ObjectLedger,
    pub live: &'a mut LiveObjects,
    pub request: &'a RewriteRequest<'a>,
    /// A dry run has one only if it goes on from an unfinished one.
    pub rewrite: Option<&'a Rewrite>,
    pub report: &'a mut RewriteReport,
    /// The counts of objects that stay as they are. They are read again after a kill, so they are
    /// not in what is stored.
    pub unchanged: RewriteTotals,
}

impl Batches<'_> {
    pub fn run(&mut self, selection: &mut Selection<'_>) -> Result<(), TableError> {
        let (mut read, mut fields_found, mut losses) = (HashSet::new(), BTreeSet::new(), 0);
        let mut pending = self.pending(selection, &read)?;
        let expected = Vec::from_iter(pending.iter().map(|it| it.live.url.clone()));
        (self.request.progress)(pending.iter().map(|it| it.live.object.bytes).sum(), 0);
        while !pending.is_empty() {
            for batch in batches(&pending) {
                let Some(found) = self.replace(batch)? else {
                    losses += 1;
                    break;
                };
                fields_found.extend(found);
                read.extend(batch.iter().map(|it| it.live.url.clone()));
                losses = 0;
            }
            if losses > LOSSES_MAX {
                return Err(TableError::Failed(
                    "another process keeps replacing the same objects; wait for it".into(),
                ));
            }
            pending =
                if self.request.is_dry_run { Vec::new() } else { self.pending(selection, &read)? };
        }
        // Two processes that apply one function share the objects. Otherwise nobody else may take one.
        if let Some(url) =
            expected.iter().find(|url| self.request.is_repeatable() && !read.contains(*url))
        {
            self.report.faults.push(format!(
                "{url} was moved or replaced by another process before it was read; run this again"
            ));
        }
        if let Some(rewrite) = self.rewrite.filter(|_| !self.request.is_repeatable()) {
            let is_adopted = |live: &&LiveObject| matches!(live.origin, Origin::Amendment(Action::Add | Action::Edit, at) if at > rewrite.id);
            for Chosen { live, .. } in selection
                .choose(&self.ledger.ship_job, self.live.by_url.values().filter(is_adopted))?
            {
                self.report.warn(format!(
                    "{} was adopted after the rewrite began, so the function was not applied to it",
                    live.url
                ));
            }
        }
        if !read.is_empty() && !self.report.resumed {
            self.report.warn_of_absent_fields(self.request.query, &fields_found);
        }
        Ok(())
    }

    /// The objects that the rewrite covers, and that are neither replaced nor `read`.
    fn pending(
        &mut self,
        selection: &mut Selection<'_>,
        read: &HashSet<String>,
    ) -> Result<Vec<Chosen>, TableError> {
        self.live.refresh(self.ledger)?;
        let open = self.ledger.open_rewrite().map(|open| open.id);
        if self.rewrite.is_some_and(|own| open != Some(own.id)) {
            return Err(TableError::Failed(
                "another process has ended this rewrite, or begun it afresh".into(),
            ));
        }
        self.update_totals();
        let objects = self
            .live
            .by_url
            .values()
            .filter(|live| self.rewrite.is_none_or(|it| it.is_pending(live)));
        let mut chosen = selection.choose(&self.ledger.ship_job, objects)?;
        chosen.retain(|it| !read.contains(&it.live.url));
        Ok(chosen)
    }

    /// Counts what every process has replaced for the rewrite, and what this one has left alone.
    fn update_totals(&mut self) {
        self.report.totals = match (self.rewrite, self.ledger.open_rewrite()) {
            (None, _) => RewriteTotals::default(),
            (Some(own), Some(open)) if open.id == own.id => RewriteTotals::stored_in(open),
            _ => return,
        };
        self.report.totals.add(&self.unchanged);
    }

    /// Gives the query's fields that the batch has, or `None` if another process replaced part of it.
    fn replace(&mut self, batch: &[Chosen]) -> Result<Option<BTreeSet<String>>, TableError> {
        let (mut replacements, mut faults, mut results) = (Vec::new(), Vec::new(), Vec::new());
        let (mut unchanged, mut replaced) = (RewriteTotals::default(), RewriteTotals::default());
        for (index, result) in read_all(batch, self.request) {
            let Chosen { live, version, .. } = &batch[index];
            let mut result = match result {
                Ok(result) => result,
                Err(
                    error @ (MergeError::Missing { .. }
                    | MergeError::Changed { .. }
                    | MergeError::Archived { .. }),
                ) => {
                    faults.push((&live.url, error.to_string()));
                    continue;
                }
                Err(error) => return Err(TableError::Failed(error.to_string())),
            };
            let totals = RewriteTotals::of(&live.object, &result);
            let new = match std::mem::replace(&mut result.outcome, Outcome::Untouched) {
                Outcome::Untouched => None,
                Outcome::Emptied | Outcome::Replaced(None) => Some(None),
                Outcome::Replaced(Some(Written { spool, encoded })) => {
                    Some(Some(NewObject { version: *version, spool, encoded }))
                }
            };
            match new.filter(|_| !self.request.is_dry_run) {
                Some(new) => {
                    replaced.add(&totals);
                    replacements.push(Replacement { old: vec![live.clone()], new });
                }
                None => unchanged.add(&totals),
            }
            results.push((&live.url, result));
        }
        if !faults.is_empty() {
            self.live.refresh(self.ledger)?;
            let is_gone = |url: &String| !self.live.by_url.contains_key(url);
            if !self.request.is_dry_run && faults.iter().any(|(url, _)| is_gone(url)) {
                return Ok(None);
            }
            if faults.extract_if(.., |(url, _)| is_gone(url)).count() > 0 {
                self.report.warn(
                    "some objects were compacted while they were read, so the counts are too low"
                        .into(),
                );
            }
        }
        if let Some(rewrite) = self.rewrite.filter(|_| !replacements.is_empty()) {
            replaced
                .add(&self.ledger.open_rewrite().map(RewriteTotals::stored_in).unwrap_or_default());
            let purpose = Purpose::Rewrite { id: rewrite.id, progress: replaced.to_stored() };
            if let Replaced::Lost = self.ledger.replace(purpose, replacements)? {
                return Ok(None);
            }
        }
        self.unchanged.add(&unchanged);
        self.update_totals();
        self.report.faults.extend(faults.into_iter().map(|(_, fault)| fault));
        results.iter().for_each(|(url, result)| self.report.add_details(url, result));
        Ok(Some(results.into_iter().flat_map(|(_, result)| result.fields_found).collect()))
    }
}

/// Runs of objects in one bucket and prefix, within the limits of a batch.
fn batches(mut objects: &[Chosen]) -> impl Iterator<Item = &[Chosen]> {
    std::iter::from_fn(move || {
        let place = |it: &Chosen| it.input.plan.url_of(it.input.plan.prefix.trim_end_matches('/'));
        let (first, mut bytes) = (place(objects.first()?), 0);
        let taken = objects.iter().take(BATCH_OBJECTS_MAX).take_while(|it| {
            bytes += it.live.object.bytes;
            bytes - it.live.object.bytes < BATCH_BYTES_MAX && place(it) == first
        });
        let batch;
        (batch, objects) = objects.split_at(taken.count());
        Some(batch)
    })
}

/// The result for each object of `batch`, with its index. After an error that ends the rewrite, some
/// are left out.
fn read_all(
    batch: &[Chosen],
    request: &RewriteRequest<'_>,
) -> Vec<(usize, Result<Rewritten, MergeError>)> {
    let RewriteRequest { query, change, memory_bytes, threads, progress, is_dry_run, .. } =
        *request;
    let dry_run_samples = is_dry_run.then_some(SAMPLES_MAX);
    let rewriter =
        Rewriter { query, change, memory_bytes: memory_bytes / threads, dry_run_samples };
    let (next, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let work = || {
        let mut results = Vec::new();
        while !has_failed.load(Ordering::Relaxed) {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(Chosen { input, output, .. }) = batch.get(index) else { break };
            let result = rewriter.rewrite(input, output);
            let ends = matches!(result, Err(MergeError::Encode(_) | MergeError::Bucket(_)));
            has_failed.fetch_or(ends, Ordering::Relaxed);
            progress(0, input.object.bytes);
            results.push((index, result));
        }
        results
    };
    let mut results = std::thread::scope(|scope| {
        let others = Vec::from_iter((1..threads.min(batch.len())).map(|_| scope.spawn(work)));
        let mut results = work();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results
}
