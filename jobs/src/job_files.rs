//! Storing the jobs of job files in the home, for `run`, `cluster` and `serve`.

use std::sync::Arc;

use logferry_home::{Home, Job};
use logferry_spec::Definitions;

use crate::error::CommandError;

/// Makes the home's jobs what `definitions` say. Only the reporting process shows warnings.
pub fn store_jobs(
    home: &Home,
    definitions: &Definitions,
    is_reporter: bool,
) -> Result<Vec<Arc<Job>>, CommandError> {
    let applied = logferry_spec::apply(home, definitions)?;
    let mut warnings = Vec::from_iter(
        definitions.warnings.iter().chain(&applied.warnings).filter(|_| is_reporter),
    );
    warnings.sort();
    warnings.dedup();
    warnings.into_iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(applied.jobs)
}
