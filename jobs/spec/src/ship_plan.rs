//! Compiling a version of a shipping job into the plain settings that operators take.

use logferry_home::{Home, Job, SpecVersion, TaskError};
use logferry_objects::ShipPlan;

use crate::kinds::ship::ShipSpec;

/// The plan for the windows of `job` that were cut under `version`.
pub fn ship_plan(home: &Home, job: &Job, version: SpecVersion) -> Result<ShipPlan, TaskError> {
    let (mut spec, current) = (ShipSpec::at(job, version)?, ShipSpec::at(job, job.version())?);
    // Use the current endpoint and credentials, since an edit may have corrected them.
    if spec.bucket.url == current.bucket.url {
        spec.bucket = current.bucket;
    }
    let layout = spec.compile_layout().map_err(TaskError::permanent)?;
    let bucket = home.bucket(&spec.bucket).map_err(TaskError::permanent)?;
    Ok(ShipPlan::new(job.id, spec.full_encoding(), layout, bucket, &spec.layout.prefix))
}
