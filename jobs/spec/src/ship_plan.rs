//! Compiling a version of a shipping job into the plain settings that operators take.

use logferry_bucket::BucketSpec;
use logferry_home::{Home, Job, SpecVersion, TaskError};
use logferry_objects::ShipPlan;

use crate::kinds::ship::ShipSpec;

impl ShipSpec {
    /// How to reach this version's bucket. If the `present` version has the same one, its endpoint
    /// and credentials apply, since an edit may have corrected them.
    pub fn bucket_given<'a>(&'a self, present: &'a Self) -> &'a BucketSpec {
        if self.bucket.url == present.bucket.url { &present.bucket } else { &self.bucket }
    }
}

/// The plan for the windows of `job` that were cut under `version`.
pub fn ship_plan(home: &Home, job: &Job, version: SpecVersion) -> Result<ShipPlan, TaskError> {
    let (spec, present) = (ShipSpec::at(job, version)?, ShipSpec::at(job, job.version())?);
    let layout = spec.compile_layout().map_err(TaskError::permanent)?;
    let bucket = home.bucket(spec.bucket_given(&present)).map_err(TaskError::permanent)?;
    let plan = ShipPlan::new(job.id, spec.full_encoding(), layout, bucket, &spec.layout.prefix);
    Ok(plan.with_filter(&spec.filter, spec.size, spec.interval))
}
