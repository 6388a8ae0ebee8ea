//! Checking records, in shards and in staged output, and that journals agree with their shards.

use super::report::{Checkup, LostRecords, Remedy};
use crate::staging::set_aside::staged_in;
use crate::{Catalog, Change, Gap, GapCause, HomeError, Job, Logstore, ShardInfo};

pub(super) fn check(
    checkup: &mut Checkup<'_>,
    catalog: &Catalog,
    names: &[String],
) -> Result<(), HomeError> {
    for logstore in catalog.logstores.values() {
        for info in &logstore.shards {
            let name = format!("{}/{}", logstore.folder(), info.id);
            run_check(checkup, &name, |checkup| check_shard(checkup, &name, logstore, info))?;
        }
    }
    for job in catalog.jobs.values() {
        let folder = job.folder() + "/";
        if let Some(source) = job.source.and_then(|id| catalog.logstore_by_id(id).ok()) {
            for info in &source.shards {
                let name = format!("{}/journal", job.shard_folder(info.id));
                run_check(checkup, &name, |checkup| {
                    check_journal(checkup, &name, job, source, info)
                })?;
            }
        }
        for name in names.iter().filter(|it| !job.outputs.is_empty() && it.starts_with(&folder)) {
            run_check(checkup, name, |checkup| check_staged(checkup, name))?;
        }
    }
    for name in names.iter().filter(|name| checkup.owner(name).is_none()).collect::<Vec<_>>() {
        checkup.warn(format!(
            "the sequence {name} belongs to no logstore or job; a delete may have been interrupted"
        ));
    }
    Ok(())
}

/// Runs a check that needs the sequence `name`, and reports the damage that stops it.
fn run_check(
    checkup: &mut Checkup<'_>,
    name: &str,
    check: impl FnOnce(&mut Checkup<'_>) -> Result<(), HomeError>,
) -> Result<(), HomeError> {
    let subject = checkup.subject(name);
    if !checkup.is_readable(name) {
        let warning = format!("{subject} was not checked further, because it cannot be read");
        if !checkup.diagnosis.warnings.contains(&warning) {
            checkup.warn(warning);
        }
        return Ok(());
    }
    match check(checkup) {
        Err(HomeError::Damaged(problem)) => {
            checkup.found(&subject, problem, Remedy::None);
            checkup.unreadable.insert(name.to_owned());
            Ok(())
        }
        // It has been deleted meanwhile.
        Err(HomeError::NotFound(..)) => Ok(()),
        other => other,
    }
}

fn check_shard(
    checkup: &mut Checkup<'_>,
    name: &str,
    logstore: &Logstore,
    info: &ShardInfo,
) -> Result<(), HomeError> {
    let (home, shard) = (checkup.home, checkup.home.shard(logstore, info.id)?);
    let (mut floor, end) = (info.floor, shard.tail()?.end);
    if end < floor {
        return Err(HomeError::Damaged(format!("the entries of {name} are missing")));
    }
    let gaps = loop {
        match home.find_damaged(logstore, info.id, floor, end.cursor) {
            Err(HomeError::Expired(_)) => {}
            gaps => break gaps?,
        }
        // Expiry raises the catalog's floor before it removes anything.
        let (oldest, time) = shard.oldest_entry()?;
        let published =
            home.refresh()?.logstore_by_id(logstore.id)?.shard(info.id)?.floor.max(floor);
        if published.position < oldest.position {
            if checkup.repair {
                let change = Change::RaiseFloors(logstore.name.clone(), vec![(info.id, oldest)]);
                home.update(|catalog| {
                    let floor = catalog.logstore_by_id(logstore.id)?.shard(info.id)?.floor;
                    Ok::<_, HomeError>(Vec::from_iter((floor < oldest).then(|| change.clone())))
                })?;
            }
            let gap = Gap {
                shard: info.id,
                begin: published,
                end: oldest,
                time,
                cause: GapCause::Damaged,
            };
            let problem = format!("the oldest entries of {name} are missing");
            checkup.found(&checkup.subject(name), problem, Remedy::SetAside).lost =
                Some(LostRecords::of(&logstore.name, &gap));
        }
        floor = published.max(oldest);
    };
    if checkup.repair && !gaps.is_empty() {
        home.mark_lost(&logstore.name, &gaps)?;
    }
    for gap in &gaps {
        checkup.unexplained.remove(&(name.to_owned(), gap.begin.position));
        let problem = format!("a batch in entry {} of {name} is damaged", gap.begin.position);
        checkup.found(&checkup.subject(name), problem, Remedy::SetAside).lost =
            Some(LostRecords::of(&logstore.name, gap));
    }
    let earlier = info.lost.iter().filter(|gap| gap.end.cursor > floor.cursor);
    checkup.diagnosis.lost_earlier.extend(earlier.map(|gap| LostRecords::of(&logstore.name, gap)));
    checkup.diagnosis.records += end.records.saturating_sub(floor.records);
    Ok(())
}

fn check_journal(
    checkup: &mut Checkup<'_>,
    name: &str,
    job: &Job,
    source: &Logstore,
    info: &ShardInfo,
) -> Result<(), HomeError> {
    let cut_to = checkup.home.journal(&job.shard_folder(info.id)).refresh()?.cut_to;
    if !checkup.is_readable(&format!("{}/{}", source.folder(), info.id)) {
        return Ok(());
    }
    let end = checkup.home.shard(source, info.id)?.tail()?.end.cursor;
    match cut_to.map(|it| it.cursor).filter(|&cursor| cursor > end) {
        None => Ok(()),
        Some(cursor) => Err(HomeError::Damaged(format!(
            "{name} has reached cursor {cursor}, but the shard of logstore {} ends at {end}, so \
             the end of that shard is missing and the job would pass over new records",
            source.name
        ))),
    }
}

fn check_staged(checkup: &mut Checkup<'_>, name: &str) -> Result<(), HomeError> {
    let home = checkup.home;
    for staged in staged_in(home, name)? {
        let damaged = match home.damaged_staged_batches(&staged) {
            // The target shard cannot be read, which has been reported.
            Err(HomeError::Damaged(_)) => continue,
            damaged => damaged?,
        };
        if checkup.repair && !damaged.is_empty() {
            home.set_aside_staged(&staged, &damaged)?;
        }
        for batch in damaged {
            let lost = LostRecords {
                logstore: home.catalog().logstore_by_id(batch.target.logstore)?.name.clone(),
                shard: batch.target.shard,
                begin_cursor: None,
                end_cursor: None,
                records: batch.records,
            };
            let problem =
                format!("a batch of its undelivered output is damaged: {}", batch.problem);
            checkup.found(&checkup.subject(name), problem, Remedy::SetAside).lost = Some(lost);
        }
    }
    Ok(())
}
