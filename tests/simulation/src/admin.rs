//! The commands that people run, each in a process of its own. Any of them may fail half-way.

use logferry_home::{Home, HomeError};
use logferry_table::{Audit, ChangeKind, Mode, TableError, verify};

use crate::jobs::{self, Settings, name};
use crate::world::World;

/// More shards would only make a seed slower.
const SHARDS_MAX: usize = 6;

/// Runs one command that changes the catalog.
pub fn run_random_command(world: &World) {
    let Ok(home) = world.open_home("a command") else { return };
    let job = world.pick(&world.features.jobs);
    let result = match world.draw(..10) {
        0..4 => jobs::define(world, &home, job, Settings::Working),
        4 => jobs::define(world, &home, job, Settings::Failing),
        5..9 => reshard(world, &home),
        _ => {
            let stopped = world.chance(500);
            world.log(if stopped { "stop" } else { "resume" }, job);
            home.edit_job(&name(job), |job| job.stopped = stopped).map(drop)
        }
    };
    if let Err(HomeError::Damaged(error)) = result {
        panic!("a command found damage: {error}");
    }
}

fn reshard(world: &World, home: &Home) -> Result<(), HomeError> {
    let catalog = home.catalog();
    let logstore = name(world.pick(&["raw", "raw", "clean", "clean", "dead", "triggers"]));
    let logstore = catalog.logstore(&logstore).or(catalog.logstore(&name("raw")))?;
    let shard = world.pick(&Vec::from_iter(logstore.writable()));
    let place = format_args!("of {}, shard {}", logstore.name, shard.id);
    if logstore.shards.len() >= SHARDS_MAX {
        Ok(())
    } else if logstore.writable().any(|it| it.range.begin == shard.range.end) && world.chance(600) {
        world.log("merge", place);
        home.merge_shard(&logstore.name, shard.id).map(drop)
    } else {
        world.log("split", place);
        home.split_shard(&logstore.name, shard.id, &[]).map(drop)
    }
}

/// Gives every job settings that can work, and starts it.
pub fn fix_jobs(world: &World) {
    let home = world.open_home("a command").unwrap();
    for job in home.catalog().jobs.values() {
        jobs::define(world, &home, job.name.name(), Settings::Working).unwrap();
        home.edit_job(&job.name, |job| job.stopped = false).unwrap();
    }
}

/// Makes room on a small disk, if an ETL job's `error` asks for that. Its task cannot be cut
/// smaller, and journals and failed attempts can take the room that was kept for it.
pub fn free_space_for_etl(world: &World, error: &str) -> bool {
    let is_needed = world.features.has("parse") && error.contains("free some space");
    if is_needed {
        world.log("space freed by hand", "");
        world.disk.set_free_bytes(None);
    }
    is_needed
}

/// Runs the command that a job's `error` names as the way out. False if it names none.
pub fn follow_advice(world: &World, error: &str) -> bool {
    let command = error.split('`').skip(1).step_by(2).find_map(|it| it.strip_prefix("logferry "));
    // The home's own messages say what to do, but name no command.
    let needs_reset =
        error.starts_with("logstore raw has reached") && error.contains("ahead of the clock");
    let command = command.or(needs_reset.then_some("logstore reset-time raw"));
    let open = || world.open_home("a command");
    // While faults last the command can fail, and the error then stays for the next try.
    match Vec::from_iter(command.unwrap_or_default().split(' '))[..] {
        ["logstore", "reset-time", logstore] => {
            if let Ok((_, Some(ahead))) = open().and_then(|it| it.reset_time(&name(logstore))) {
                world.log("reset-time", format_args!("of {logstore}, from {ahead}"));
            }
        }
        ["job", "skip", job] => {
            world.buckets.overridden.borrow_mut().insert(job.to_owned());
            let gaps = open().and_then(|home| home.skip_gaps(&name(job), None));
            gaps.iter()
                .flatten()
                .for_each(|gap| world.log("job skip", format_args!("{job}: {gap}")));
        }
        // An operator waits for an outage to end, since a replan can ship records twice.
        ["job", "replan", _] if error.contains("Forbidden") || error.contains("Timeout") => {
            return false;
        }
        ["job", "replan", job] if world.times("faults end") > 0 => {
            world.log("job replan", job);
            world.buckets.overridden.borrow_mut().insert(job.to_owned());
            open().unwrap().edit_job(&name(job), |job| job.replan_to = job.version()).unwrap();
        }
        // A home that was never restored must get on without it.
        ["verify", job, "--adopt"] if world.times("restore") > 0 => {
            world.log("verify --adopt", job);
            if let Ok(home) = open() {
                adopt(world, &home, job).ok();
            }
        }
        _ => return false,
    }
    true
}

/// Runs `verify --adopt`, and notes if it warns of duplicates.
pub fn adopt(world: &World, home: &Home, job: &str) -> Result<Audit, TableError> {
    let audit = verify(home, &name(job), Mode::Adopt, &|_, _| ())?;
    for doubt in audit.changes.iter().filter(|change| change.kind == ChangeKind::Doubtful) {
        world.log("warning of duplicates", &doubt.message);
        world.buckets.doubtful.borrow_mut().extend(doubt.object.clone());
    }
    let replaces = audit.changes.iter().filter(|change| change.kind == ChangeKind::Replaced);
    world.count("adopted replace", replaces.count() as u64);
    Ok(audit)
}
