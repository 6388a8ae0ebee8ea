//! Warnings about a job that depend on the state of its logstores.

use logferry_home::{Catalog, Home, HomeError, Logstore, Name};
use logferry_record::Timestamp;

use crate::definitions::Definition;
use crate::spec::Spec;

pub(crate) fn dead_letters_never_expire(catalog: &Catalog, spec: &Spec) -> Option<String> {
    let name = spec.dead_letter()?;
    catalog.logstores.get(name)?.ttl.is_none().then(|| {
        format!(
            "its dead letters are not masked, and logstore {name} has no ttl, so they are kept \
             for ever; give it one, as in [[logstore]] name = \"{name}\", ttl = \"14d\""
        )
    })
}

/// Warns of each logstore of the job that differs from another only in letter case.
pub(crate) fn logstores_named_alike(catalog: &Catalog, spec: &Spec) -> Vec<String> {
    let warning = |name: &Name| {
        let lower = name.to_string().to_lowercase();
        let is_alike = |other: &&Name| *other != name && other.to_string().to_lowercase() == lower;
        let other = catalog.logstores.keys().find(is_alike)?;
        Some(format!(
            "its logstore {name} is not the logstore {other}, since letter case counts; if they \
             are meant to be one, spell them alike"
        ))
    };
    spec.source().into_iter().chain(spec.outputs()).filter_map(warning).collect()
}

/// Warns if `end_at` excludes every record that the source has or can still receive. It is usually
/// an event time given where a receive time is meant.
pub(crate) fn ends_before_its_data(
    home: &Home,
    catalog: &Catalog,
    job: &Definition,
) -> Option<String> {
    let (source, end) = (job.spec.source()?, job.spec.time_range().1?);
    // A job that has had this end for a while may have shipped records that have since expired.
    let is_unchanged = catalog.jobs.get(&job.name).is_some_and(|old| old.end_time == Some(end));
    if is_unchanged || end > home.now() {
        return None;
    }
    // An unreadable shard is reported by the job that reads it.
    let has_records = |logstore: &Logstore| has_record_before(home, logstore, end).unwrap_or(true);
    let is_before_all = !catalog.logstores.get(source).is_some_and(|it| has_records(it));
    is_before_all.then(|| {
        format!(
            "logstore {source} has no record received before end_at, {end}, so the job will take \
             nothing; end_at is a receive time, not an event time"
        )
    })
}

fn has_record_before(home: &Home, logstore: &Logstore, time: Timestamp) -> Result<bool, HomeError> {
    for info in &logstore.shards {
        let shard = home.shard(logstore, info.id)?;
        let first = shard.batches(info.floor, shard.tail()?.end.cursor).next().transpose()?;
        if first.is_some_and(|(header, _)| header.time < time) {
            return Ok(true);
        }
    }
    Ok(false)
}
