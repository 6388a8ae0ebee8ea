//! Choosing the columns of a job that names none. It happens once: the first process to store its
//! choice wins, and every window is encoded by what was stored.

use std::sync::Arc;

use logferry_encode::Inference;
use logferry_home::{Change, Home, HomeError, Job, Name};

use crate::filters::sample::sample_for_job;
use crate::spec::Spec;

const SAMPLE_BATCHES: usize = 32;

/// Stores columns for the job `name` if it has none. Returns what to tell the user if it did.
pub fn infer_columns(home: &Home, name: &Name) -> Result<Option<String>, HomeError> {
    let mut notice = None;
    home.update(|catalog| {
        notice = None;
        let mut job = Job::clone(catalog.job(name)?);
        let Spec::Ship(mut spec) = Spec::of(&job)? else { return Ok(Vec::new()) };
        if !spec.awaits_inference() {
            return Ok(Vec::new());
        }
        let (source, mut inference) = (catalog.logstore(&spec.logstore)?, Inference::default());
        let observe = |batch| inference.observe(&batch);
        sample_for_job(home, (&job, &spec.filter), source, SAMPLE_BATCHES, observe)?;
        spec.infer(inference);
        notice = spec
            .inferred
            .as_ref()
            .map(|inferred| format!("inferred and stored these columns:\n{inferred}"));
        job.specs.push(Arc::new(Spec::Ship(spec).stored()?));
        Ok::<_, HomeError>(vec![Change::PutJob(job.into())])
    })?;
    Ok(notice)
}
