//! What jobs would do, shown on sample records.
//!
//! Samples follow a chain from an ingest's files through functions to a bucket, even if nothing
//! has run yet. Nothing is written, and no program or URL is called.

mod etl;
mod ship;

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use crate::Spec;
use logferry_encode::{JsonOptions, write_json_lines};
use logferry_home::{Bookmark, Home, Job, Name};
use logferry_record::{Batch, BatchBuilder, StoredBatch};
use logferry_sources::IngestSpec;
use serde::Serialize;

pub use self::etl::{EtlPreview, Example};
pub use self::ship::ShipPreview;

const RECORDS_SHOWN: usize = 3;
const STORED_BATCHES: usize = 8;

type Sample = Vec<Rc<Batch>>;

/// What one job would do.
#[derive(Clone, Debug, Serialize)]
pub struct Preview {
    /// The job.
    pub name: Name,
    /// Its table's name.
    pub kind: &'static str,
    /// What would keep it from working.
    pub problem: Option<String>,
    /// What the sample shows that its owner should hear.
    pub notes: Vec<String>,
    /// The sample, unless there is a problem.
    #[serde(flatten)]
    pub detail: Option<Detail>,
}

/// The part of a preview that depends on the job's kind.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Detail {
    /// Of `[[ingest]]`.
    Ingest(IngestPreview),
    /// Of `[[etl]]`.
    Etl(EtlPreview),
    /// Of `[[ship]]`.
    Ship(ShipPreview),
}

/// What an ingest job finds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct IngestPreview {
    /// How many files match.
    pub files: u64,
    /// Their size before decompression.
    pub bytes: u64,
    /// The file that the records are from.
    pub first_file: Option<String>,
    /// Its first records, each a line of JSON.
    pub records: Vec<String>,
}

/// Previews `jobs`, which [`crate::rehearse`] gives. `offline` leaves files in buckets unread.
pub fn preview(home: &Home, jobs: &[Arc<Job>], offline: bool) -> Vec<Preview> {
    let mut waiting: Vec<_> = (jobs.iter().enumerate())
        .filter_map(|(place, job)| Some((place, job, Spec::of(job).ok()?)))
        .collect();
    let mut chain = Chain { home, offline, arriving: HashMap::new() };
    let mut previews = Vec::new();
    while !waiting.is_empty() {
        let is_fed = |spec: &Spec| {
            let writes =
                |other: &Spec| spec.source().is_some_and(|it| other.outputs().contains(&it));
            waiting.iter().any(|(_, _, other)| writes(other))
        };
        let next = waiting.iter().position(|(_, _, spec)| !is_fed(spec));
        let (place, job, spec) = waiting.remove(next.unwrap_or_default());
        let mut notes = Vec::new();
        let detail = chain.follow(job, &spec, &mut notes);
        let (name, kind, problem) = (job.name.clone(), spec.kind(), detail.as_ref().err().cloned());
        previews.push((place, Preview { name, kind, problem, notes, detail: detail.ok() }));
    }
    previews.sort_by_key(|(place, _)| *place);
    previews.into_iter().map(|(_, preview)| preview).collect()
}

struct Chain<'a> {
    home: &'a Home,
    offline: bool,
    /// What the jobs previewed so far would add to each logstore.
    arriving: HashMap<Name, Sample>,
}

impl Chain<'_> {
    fn follow(
        &mut self,
        job: &Job,
        spec: &Spec,
        notes: &mut Vec<String>,
    ) -> Result<Detail, String> {
        match spec {
            Spec::Ingest(spec) => self.ingest(spec, notes).map(Detail::Ingest),
            Spec::Etl(spec) => {
                let (shown, output) =
                    etl::preview(spec, &self.sample(&spec.logstore, notes)?, notes)?;
                if let Some(target) = &spec.target {
                    self.add(target, output)?;
                }
                Ok(Detail::Etl(shown))
            }
            Spec::Ship(spec) => {
                let sample = self.sample(&spec.logstore, notes)?;
                ship::preview(job.id, spec, &sample, self.home.now(), notes).map(Detail::Ship)
            }
        }
    }

    fn add(&mut self, logstore: &Name, batches: Vec<StoredBatch>) -> Result<Sample, String> {
        let decode = |mut batch: StoredBatch| {
            batch.default_time.get_or_insert(self.home.now());
            batch.decode().map(Rc::new).map_err(|error| error.to_string())
        };
        let added: Sample = batches.into_iter().map(decode).collect::<Result<_, _>>()?;
        self.arriving.entry(logstore.clone()).or_default().extend(added.clone());
        Ok(added)
    }

    /// What is on its way comes first, since it shows the jobs as they are defined now.
    fn sample(&self, name: &Name, notes: &mut Vec<String>) -> Result<Sample, String> {
        let mut sample = self.arriving.get(name).cloned().unwrap_or_default();
        if let Some(logstore) = self.home.catalog().logstores.get(name) {
            let (start, keep) = (|_| Bookmark::default(), |batch| sample.push(Rc::new(batch)));
            crate::sample(self.home, logstore, start, STORED_BATCHES, keep)
                .map_err(|error| error.to_string())?;
        }
        if sample.is_empty() {
            notes.push(format!("logstore {name} has no records to show yet"));
        }
        Ok(sample)
    }

    fn ingest(
        &mut self,
        spec: &IngestSpec,
        notes: &mut Vec<String>,
    ) -> Result<IngestPreview, String> {
        let mut spec = spec.clone();
        let is_skipped = |path: &mut String| self.offline && path.contains("://");
        notes
            .extend(spec.paths.extract_if(.., is_skipped).map(|url| format!("{url} was not read")));
        if spec.paths.is_empty() {
            return Ok(IngestPreview::default());
        }
        let sample = spec.sample()?;
        if sample.files == 0 {
            let (paths, directory) = (spec.paths.join(" or "), spec.directory.display());
            notes.push(format!("no file matches {paths} yet; relative paths start at {directory}"));
        }
        notes.extend(sample.notices);
        let added = self.add(&spec.logstore, Vec::from_iter(sample.batch))?;
        let records = added.iter().flat_map(|batch| lines(batch)).take(RECORDS_SHOWN).collect();
        let (files, bytes, first_file) = (sample.files, sample.bytes, sample.first_file);
        Ok(IngestPreview { files, bytes, first_file, records })
    }
}

/// Each record as shipped JSON.
fn lines(batch: &Batch) -> Vec<String> {
    let mut text = Vec::new();
    write_json_lines(batch, &JsonOptions::default(), &mut text);
    String::from_utf8_lossy(&text).lines().map(str::to_owned).collect()
}

/// The records of `batch` in the rows that are `wanted`.
fn select(batch: &Batch, wanted: impl Fn(usize) -> bool) -> Option<StoredBatch> {
    let mut builder = BatchBuilder::default();
    batch.for_each_record(|record| {
        if wanted(record.row) {
            builder.push_record(record);
        }
    });
    builder.finish()
}
