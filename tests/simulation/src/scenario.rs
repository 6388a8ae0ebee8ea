//! The course of one seed: rounds of work and faults, and then a recovery without faults, in which
//! each job must catch up, by itself or after the command that its error names.

use std::fmt::Display;
use std::rc::Rc;
use std::time::Duration;

use logferry_dataflow::Outcome;
use logferry_record::Timestamp;
use logferry_sequence::Outage;

use crate::faults::{self, FaultRates};
use crate::process::{Mode, Process};
use crate::restore::Backup;
use crate::world::World;
use crate::{admin, jobs, oracle, replaces, table};

const PROCESSES_MAX: u64 = 2;
/// Rounds within stalls count too.
const ROUNDS_MAX: u64 = 20;
/// Without faults, whatever is due must have happened after this many rounds.
const RECOVERY_ROUNDS_MAX: usize = 200;
/// A drain that follows advice can meet a further error, but not many.
const DRAINS_MAX: usize = 4;
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

pub fn run(world: &World) {
    world.log("features", format_args!("{:?}", world.features));
    jobs::create_all(world);
    world.rates.set(FaultRates::draw(world));
    world.log("seed", format_args!("with {:?}", world.rates.get()));
    let rounds = world.draw(if world.features.replaces { 10..20 } else { 5..15 });
    if world.features.restores {
        (0..world.draw(1..4)).for_each(|_| round(world));
        let backup = Backup::take(world);
        (0..world.draw(if world.features.replaces { 5..10 } else { 2..7 }))
            .for_each(|_| round(world));
        backup.restore(world);
    }
    while world.times("round") < rounds {
        round(world);
    }

    faults::stop(world);
    admin::fix_jobs(world);
    if world.producer.has_pending_write() {
        write_unless_full(world);
    }
    if world.chance(400) {
        catch_up_without_restart(world);
    }
    world.log("last outage", "");
    let is_power_cut = world.features.has_repeatable_lengths();
    world.disk.suffer(if is_power_cut { Outage::PowerCut } else { Outage::Crash });
    if world.features.can_fill_up() {
        check_writes_resume(world);
    }
    if world.features.replays {
        finish(world, Mode::Replay(GIVE_UP_AFTER));
    }
    let started = finish(world, Mode::Drain(GIVE_UP_AFTER));
    match world.features.replaces {
        true => check_leftovers_go(world),
        false => world.buckets.land_late_uploads(world, 1000),
    }
    oracle::check(world, started);
    world.log("end", "");
}

/// Lets the world go on around a call of storage that has yet to be made.
pub fn stall(world: &World, who: impl Display) {
    if world.stalls.get() < 2 {
        world.log("stall", format_args!("of {who}"));
        world.stalls.update(|stalls| stalls + 1);
        (0..world.draw(1..=4)).for_each(|_| round(world));
        world.stalls.update(|stalls| stalls - 1);
        world.log("end of stall", format_args!("of {who}"));
    }
}

pub fn round(world: &World) {
    if world.times("round") >= ROUNDS_MAX {
        return;
    }
    world.count("round", 1);
    world.advance_time(Duration::from_millis(world.draw(..2000)));
    faults::inject(world);
    if world.chance(world.rates.get().commands) {
        admin::run_random_command(world);
    }
    for _ in 0..world.draw(..=3) {
        match world.features.has("files") && world.chance(800) {
            true if world.chance(200) => world.log_files.rotate(world),
            true => world.log_files.append(world),
            false => _ = world.producer.write(world),
        }
    }

    world.processes.borrow_mut().retain(|process| !process.has_ended(world));
    // A stalled process looks dead, so another is started beside it.
    let wanted = world.pick(&[1, 1, 1, PROCESSES_MAX]) + u64::from(world.stalls.get());
    let is_replay = |process: &&Rc<Process>| matches!(process.mode, Mode::Replay(_));
    let replays = world.processes.borrow().iter().filter(is_replay).count();
    let give_up_after = Duration::from_secs(world.pick(&[1, 20]));
    if ((world.processes.borrow().len() - replays) as u64) < wanted.min(PROCESSES_MAX + 1) {
        let mode = if world.chance(300) { Mode::Drain(give_up_after) } else { Mode::Run };
        Process::start(world, mode).ok();
    }
    if world.features.replays && replays < 2 && world.chance(150) {
        Process::start(world, Mode::Replay(give_up_after)).ok();
    }
    let processes = world.processes.borrow().clone();
    for process in processes {
        // There is nothing to replace until windows have been shipped.
        let needs_objects = world.features.replaces || world.features.has(table::JOB);
        process.take_turn(world, world.draw(..if needs_objects { 30 } else { 10 }));
        if world.chance(200) {
            follow_advice(world, &process);
        }
    }
    if world.features.replaces && world.chance(600) {
        replaces::run_random_command(world);
    }
}

fn follow_advice(world: &World, process: &Process) {
    let mut errors = process.errors();
    errors.dedup();
    errors.iter().for_each(|error| _ = admin::follow_advice(world, error));
}

/// True if a write is acknowledged. The first try may meet a home that an earlier fault has ended.
fn write_unless_full(world: &World) -> bool {
    let refusals = world.times("write refused as full");
    let is_acknowledged = world.producer.write(world) || world.producer.write(world);
    let is_full = world.times("write refused as full") > refusals;
    assert!(is_acknowledged || is_full, "writes fail for good");
    is_acknowledged
}

/// A running process delivers the backlog of a full home and lets it expire, and writes resume.
fn check_writes_resume(world: &World) {
    world.advance_time(Duration::from_secs(1000));
    let process = Process::start(world, Mode::Run).unwrap();
    let processes = [process.clone()];
    run_until(world, &processes, "the jobs of a full home catch up", || {
        follow_advice(world, &process);
        oracle::has_caught_up(world)
    });
    run_until(world, &processes, "a full home takes writes again", || {
        follow_advice(world, &process);
        write_unless_full(world)
    });
}

/// What a stalled uploader brings back is deleted by a running job within the hour.
fn check_leftovers_go(world: &World) {
    if world.features.restores {
        // A job that never compacted has no reason to look at what a lost home's rewrite left.
        admin::adopt(world, &world.open_home("a command").unwrap(), "archive").unwrap();
    }
    let process = Process::start(world, Mode::Run).unwrap();
    process.take_turn(world, 60);
    world.buckets.land_late_uploads(world, 1000);
    world.advance_time(Duration::from_secs(3600));
    // The job's own compactions end too, since each is made in one piece of background work.
    run_until(world, &[process], "the leftovers of replaces are deleted", || {
        world.features.jobs.iter().all(|job| world.replaces.surplus(world, job).is_none())
    });
}

/// Runs `processes` until `is_met`.
fn run_until(world: &World, processes: &[Rc<Process>], what: &str, is_met: impl Fn() -> bool) {
    let errors = || Vec::from_iter(processes.iter().flat_map(|process| process.errors()));
    for round in 0..RECOVERY_ROUNDS_MAX {
        if round == RECOVERY_ROUNDS_MAX / 2 {
            errors().iter().for_each(|error| _ = admin::free_space_for_etl(world, error));
        }
        world.advance_time(Duration::from_millis(2500));
        processes.iter().for_each(|process| process.take_turn(world, 60));
        if is_met() {
            return;
        }
    }
    panic!("it never happens that {what}; the jobs report {:#?}", errors());
}

/// The processes that have lived through the faults must show a new one, and then finish the work.
fn catch_up_without_restart(world: &World) {
    let mut processes = world.processes.take();
    // After a failed fsync the message asks for a restart.
    let needs_restart = world.times("failed fsync") > 0;
    processes.retain(|it| !it.has_ended(world) && it.mode == Mode::Run && !needs_restart);
    processes.extend(processes.is_empty().then(|| Process::start(world, Mode::Run).unwrap()));
    let errors = || Vec::from_iter(processes.iter().flat_map(|process| process.errors()));
    let follow_advice = || processes.iter().for_each(|process| follow_advice(world, process));
    // Adoption may have to upload, so a restored home would show its conflict and not the 403.
    let can_show_refusal = world.features.has("archive") && !world.features.restores;
    if can_show_refusal && world.chance(300) && write_unless_full(world) {
        world.log("bucket refuses", "");
        world.buckets.refuses.set(true);
        run_until(world, &processes, "a 403 shows as lag and an error", || {
            follow_advice();
            errors().iter().any(|error| error.contains("403 Forbidden"))
                && !oracle::has_caught_up(world)
        });
        world.buckets.refuses.set(false);
    }
    run_until(world, &processes, "the jobs catch up and their errors clear", || {
        follow_advice();
        errors().is_empty() && oracle::has_caught_up(world)
    });
}

/// Runs a drain or a replay until it finishes. One that does not must name the command that lets
/// the next go on. Returns when the last one started.
pub fn finish(world: &World, mode: Mode) -> Timestamp {
    // Past every `delay` and period, whatever the clocks have done.
    world.advance_time(Duration::from_secs(1000));
    let mut unfinished = Vec::new();
    for _ in 0..DRAINS_MAX {
        let started = world.true_time();
        let process = Process::start(world, mode).expect("the home does not open");
        let has_ended = || {
            // A job that waits for room cannot know why the one that makes room is held.
            if world.features.can_fill_up() {
                follow_advice(world, &process);
            }
            process.has_ended(world)
        };
        run_until(world, std::slice::from_ref(&process), "a drain ends", has_ended);
        unfinished = process.unfinished();
        if unfinished.is_empty() {
            return started;
        }
        let follow = |outcome: &&Outcome| match outcome {
            Outcome::GaveUp(error) => {
                admin::follow_advice(world, error) || admin::free_space_for_etl(world, error)
            }
            _ => false,
        };
        let followed = unfinished.iter().filter(follow).count();
        assert!(followed > 0, "a drain without faults names no way out of {unfinished:?}");
    }
    panic!("the advice does not get a drain out of {unfinished:?}");
}
