//! The part of `check` that reads each job's Iceberg table from its catalog.

use logferry_home::{Home, Name};
use logferry_spec::{Definitions, ShipSpec};
use serde::Serialize;

/// How it went for one job.
#[derive(Serialize)]
pub struct CatalogTest {
    job: Name,
    /// What the catalog has.
    found: Option<String>,
    pub error: Option<String>,
}

impl CatalogTest {
    pub fn describe(&self) -> String {
        format!(
            "job {}: {}",
            self.job,
            self.found.as_deref().unwrap_or("its catalog cannot be used")
        )
    }
}

pub fn test_catalogs(home: &Home, definitions: &Definitions) -> Vec<CatalogTest> {
    let tests = definitions.jobs.iter().filter_map(|definition| {
        let (job, spec) = (definition.name.clone(), definition.spec.downcast::<ShipSpec>()?);
        let result = logferry_table::test_catalog(home, &job, spec)?;
        let error = result.as_ref().err().map(|error| format!("job {job}: {error}"));
        Some(CatalogTest { job, found: result.ok(), error })
    });
    tests.collect()
}
