//! The course of one seed: rounds of work and faults, then calm, in which the jobs must catch up.

use std::fmt::Display;
use std::rc::Rc;
use std::time::Duration;

use logferry_sequence::Outage;

use crate::oracle;
use crate::process::Process;
use crate::world::{Backend, World};

const PROCESSES_MAX: u64 = 2;
/// Rounds within stalls count too.
const ROUNDS_MAX: u64 = 30;
/// In calm weather, whatever is due must have happened after this many rounds.
const CALM_ROUNDS_MAX: usize = 200;

/// How often each thing goes wrong, in a thousand. The default is calm.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    /// For each call of storage.
    pub stalls: u64,
    pub lost_calls: u64,
    /// For each errand.
    pub delays: u64,
    /// For each round.
    outages: u64,
    kills: u64,
    full_disk: u64,
    failed_syncs: u64,
    clock_steps: u64,
    refusals: u64,
    commands: u64,
}

impl Weather {
    /// Each seed does without some faults, since one kind can hide what another would show.
    fn draw(world: &World) -> Self {
        let rate = |usual: u64| world.pick(&[0, usual, usual, 3 * usual]);
        let of_disk = |usual| if world.backend == Backend::Directory { rate(usual) } else { 0 };
        Self {
            stalls: rate(3),
            lost_calls: rate(4),
            delays: rate(150),
            outages: of_disk(100),
            kills: rate(50),
            full_disk: of_disk(30),
            failed_syncs: of_disk(30),
            clock_steps: rate(30),
            refusals: rate(50),
            commands: rate(250),
        }
    }
}

pub fn play(world: &World) {
    world.users.set_up(world);
    world.weather.set(Weather::draw(world));
    world.tell("seed", format_args!("with {:?}", world.weather.get()));
    let rounds = world.draw(8..24);
    while world.times("round") < rounds {
        round(world);
    }

    calm_down(world);
    if world.chance(500) {
        catch_up_with_no_restart(world);
    }
    world.tell("last power cut", "");
    world.disk.suffer(Outage::PowerCut);
    drain(world);
    oracle::check(world);
    world.tell("end", "");
}

/// Lets the world go on around a call of storage that has yet to be made.
pub fn stall(world: &World, who: impl Display) {
    if world.stalls.get() < 2 {
        world.tell("stall", format_args!("of {who}"));
        world.stalls.update(|stalls| stalls + 1);
        (0..world.draw(1..=4)).for_each(|_| round(world));
        world.stalls.update(|stalls| stalls - 1);
        world.tell("end of stall", format_args!("of {who}"));
    }
}

fn round(world: &World) {
    if world.times("round") >= ROUNDS_MAX {
        return;
    }
    world.count("round", 1);
    world.pass(Duration::from_millis(world.draw(..1500)));
    strike(world);
    if world.chance(world.weather.get().commands) {
        world.users.administer(world);
    }
    (0..world.draw(..=3)).for_each(|_| _ = world.users.write(world));

    world.processes.borrow_mut().retain(|process| !process.has_ended(world));
    // A stalled process looks dead, so another is started beside it.
    let wanted = world.draw(1..=PROCESSES_MAX) + u64::from(world.stalls.get());
    if (world.processes.borrow().len() as u64) < wanted.min(PROCESSES_MAX + 1) {
        Process::start(world, world.chance(200)).ok();
    }
    let processes = world.processes.borrow().clone();
    for process in processes {
        process.take_turn(world, world.draw(..8));
    }
}

/// Begins and ends the faults that do not belong to one call.
fn strike(world: &World) {
    let (weather, disk) = (world.weather.get(), &world.disk);
    if world.chance(weather.outages) {
        let (what, outage) = world.pick(&[
            ("power cut", Outage::PowerCut),
            ("power cut", Outage::PowerCut),
            ("crash", Outage::Crash),
        ]);
        let calls = world.draw(..400);
        world.tell(what, format_args!("after {calls} more calls"));
        disk.suffer_after(calls, outage);
    }
    if world.chance(weather.kills) && !world.processes.borrow().is_empty() {
        let count = world.processes.borrow().len() as u64;
        let killed = world.processes.borrow_mut().remove(world.draw(..count) as usize);
        world.tell("kill", format_args!("of {}", killed.name));
    }
    if world.chance(weather.full_disk) {
        let free = world.draw(..3000);
        world.tell("full disk", format_args!("after {free} more bytes"));
        disk.set_free_bytes(Some(free));
    } else if world.chance(400) {
        disk.set_free_bytes(None);
    }
    if world.chance(weather.failed_syncs) {
        let syncs = world.draw(..12);
        world.tell("failed fsync", format_args!("after {syncs} more"));
        disk.fail_sync_after(syncs);
    }
    if world.chance(weather.clock_steps) {
        world.set_clock_back(Duration::from_millis(world.draw(..20_000)));
    }
    if world.chance(weather.refusals) {
        world.tell("bucket refuses", "");
        world.buckets.refuse.set(true);
    } else if world.chance(300) {
        world.buckets.refuse.set(false);
    }
}

fn calm_down(world: &World) {
    world.tell("calm", "");
    world.weather.take();
    world.disk.fix();
    world.buckets.refuse.set(false);
    world.users.fix_jobs(world);
    if world.users.owes_a_write() {
        write_one(world);
    }
}

/// The first try may meet a home that an earlier fault has ended.
fn write_one(world: &World) {
    assert!(world.users.write(world) || world.users.write(world), "writes fail for good");
}

/// Runs `processes` until `is_met`.
fn run_until(world: &World, processes: &[Rc<Process>], what: &str, is_met: impl Fn() -> bool) {
    for _ in 0..CALM_ROUNDS_MAX {
        world.pass(Duration::from_millis(2500));
        processes.iter().for_each(|process| process.take_turn(world, 40));
        if is_met() {
            return;
        }
    }
    let jobs = world.observe().catalog().jobs.clone();
    let boards = processes.iter().flat_map(|it| jobs.values().map(|job| it.board(job)));
    let troubles = Vec::from_iter(boards.map(|board| board.errors));
    panic!("it never happens that {what}; the jobs report {troubles:#?}");
}

/// The processes that have lived through the faults must show a new one, and then finish the work.
fn catch_up_with_no_restart(world: &World) {
    let mut processes = world.processes.take();
    // After a failed fsync the message asks for a restart.
    processes.retain(|it| !it.has_ended(world) && !it.drains() && world.times("failed fsync") == 0);
    processes.extend(processes.is_empty().then(|| Process::start(world, false).unwrap()));
    let home = world.observe();
    if world.chance(300) {
        world.tell("bucket refuses", "");
        world.buckets.refuse.set(true);
        write_one(world);
        let is_shown = || oracle::shows_refusal(&home, &processes);
        run_until(world, &processes, "a 403 shows as lag and an error", is_shown);
        world.buckets.refuse.set(false);
    }
    run_until(world, &processes, "the jobs catch up", || oracle::has_caught_up(&home));
    let is_clear = || oracle::shows_no_trouble(&home, &processes);
    if !is_clear() {
        run_until(world, &processes, "the errors clear", is_clear);
    }
}

fn drain(world: &World) {
    // Past every receive time and `delay`, whatever the clocks have done.
    world.pass(Duration::from_secs(1000));
    let process = Process::start(world, true).expect("the home does not open");
    run_until(world, std::slice::from_ref(&process), "a drain ends", || process.has_ended(world));
    oracle::check_drained(&world.observe(), &process);
}
