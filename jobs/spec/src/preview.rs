//! Shows what jobs would do, on sample records.
//!
//! Samples pass from an ingest job's files through functions to a bucket, even if nothing has run
//! yet. Nothing is written, and no program or URL is called unless that is asked for.

use std::sync::Arc;

use logferry_home::{Home, Job, Name};
use serde::Serialize;

use crate::detail::Detail;
use crate::sampling::Samples;
use crate::spec::Spec;

/// What one job would do.
#[derive(Clone, Debug, Serialize)]
pub struct Preview {
    /// The job.
    pub name: Name,
    /// Its table's name.
    pub kind: &'static str,
    /// What would keep it from working.
    pub problem: Option<String>,
    /// Remarks on the sample.
    pub notes: Vec<String>,
    /// The sample, unless there is a problem.
    #[serde(flatten)]
    pub detail: Option<Detail>,
}

/// What a preview may reach outside the process.
#[derive(Clone, Copy, Debug)]
pub struct PreviewOptions {
    /// Leaves files in buckets unread.
    pub offline: bool,
    /// Calls commands and URLs on the sample.
    pub call_functions: bool,
}

/// As [`preview_with`], calling no command or URL.
pub fn preview(home: &Home, jobs: &[Arc<Job>], offline: bool) -> Vec<Preview> {
    preview_with(home, jobs, PreviewOptions { offline, call_functions: false })
}

/// Previews `jobs`, which [`crate::dry_run`] gives.
pub fn preview_with(home: &Home, jobs: &[Arc<Job>], options: PreviewOptions) -> Vec<Preview> {
    let mut waiting: Vec<_> = (jobs.iter().enumerate())
        .filter_map(|(index, job)| Some((index, job, Spec::of(job).ok()?)))
        .collect();
    let mut samples = Samples::new(home, options.offline);
    samples.calls_functions = options.call_functions;
    let mut previews = Vec::new();
    while !waiting.is_empty() {
        // Upstream jobs go first, so that their output is in the samples.
        let has_upstream = |spec: &Spec| {
            let writes =
                |other: &Spec| spec.source().is_some_and(|it| other.outputs().contains(&it));
            waiting.iter().any(|(_, _, other)| writes(other))
        };
        let next = waiting.iter().position(|(_, _, spec)| !has_upstream(spec));
        let (index, job, spec) = waiting.remove(next.unwrap_or_default());
        let mut notes = Vec::new();
        let detail = spec.preview(job, &mut samples, &mut notes);
        let (name, kind, problem) = (job.name.clone(), spec.kind(), detail.as_ref().err().cloned());
        previews.push((index, Preview { name, kind, problem, notes, detail: detail.ok() }));
    }
    previews.sort_by_key(|(index, _)| *index);
    previews.into_iter().map(|(_, preview)| preview).collect()
}
