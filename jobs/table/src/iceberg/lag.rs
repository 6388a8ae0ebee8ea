//! The rows that a job has shipped and its table lacks, by the home alone. They count as lag, so a
//! job whose commits fail or were cut short never looks caught up.

use logferry_home::journal::Event;
use logferry_home::{Home, Job};
use logferry_record::Timestamp;
use logferry_spec::ShipSpec;

use super::journal::Commits;
use crate::error::TableError;
use crate::ship_job::ShipJob;

/// How many rows of `job` wait for a commit to its table, and when the oldest was received.
pub fn uncommitted_rows(home: &Home, job: &Job) -> Result<Option<(u64, Timestamp)>, TableError> {
    if !ShipSpec::at(job, job.version()).is_ok_and(|spec| spec.is_iceberg()) {
        return Ok(None);
    }
    let (ship_job, mut commits) = (ShipJob::open(home, &job.name)?, Commits::of(home, job));
    let (committed, mut rows, mut oldest) =
        (&commits.refresh()?.position.journals, 0, Timestamp::MAX);
    for shard in ship_job.source()?.shards.iter().map(|shard| shard.id) {
        ship_job.replay(
            shard,
            committed.get(&shard).copied().unwrap_or_default(),
            |_, event| {
                if let Event::Done(done) = event
                    && !done.output.objects.is_empty()
                    && ship_job.spec(done.cut.version)?.is_iceberg()
                {
                    (rows, oldest) = (rows + done.output.records, oldest.min(done.cut.first_time));
                }
                Ok(())
            },
        )?;
    }
    Ok((rows > 0).then_some((rows, oldest)))
}
