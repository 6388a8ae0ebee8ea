//! How often things go wrong, and the faults that do not belong to one call of storage.

use std::time::Duration;

use logferry_sequence::Outage;

use crate::world::{Backend, World};

/// How often each fault happens, in a thousand. The default is never.
#[derive(Clone, Copy, Debug, Default)]
pub struct FaultRates {
    /// For each call of storage.
    pub stalls: u64,
    pub lost_calls: u64,
    /// For each upload.
    pub late_uploads: u64,
    /// For each piece of background work, and each worker.
    pub delays: u64,
    /// For each round.
    pub commands: u64,
    outages: u64,
    kills: u64,
    full_disk: u64,
    failed_syncs: u64,
    clock_steps: u64,
    clock_jumps: u64,
    refusals: u64,
}

impl FaultRates {
    /// Each seed does without some faults, since one kind can hide what another would show.
    pub fn draw(world: &World) -> Self {
        let rate = |usual: u64| world.pick(&[0, usual, usual, 3 * usual]);
        let of_disk = |usual| if world.backend == Backend::Directory { rate(usual) } else { 0 };
        let can_be_full_briefly =
            world.features.has_repeatable_lengths() && !world.features.has_small_disk;
        Self {
            stalls: rate(4),
            lost_calls: rate(4),
            late_uploads: rate(60),
            delays: rate(150),
            commands: world.pick(&[100, 300, 700]),
            outages: of_disk(100),
            kills: rate(50),
            full_disk: if can_be_full_briefly { of_disk(30) } else { 0 },
            failed_syncs: of_disk(30),
            clock_steps: rate(30),
            clock_jumps: if world.features.clock_jump.is_some() { 150 } else { 0 },
            refusals: rate(50),
        }
    }
}

/// Begins and ends faults, once in each round.
pub fn inject(world: &World) {
    let rates = world.rates.get();
    inject_disk_faults(world, &rates);
    inject_clock_faults(world, &rates);
    if world.chance(rates.kills) && !world.processes.borrow().is_empty() {
        let count = world.processes.borrow().len() as u64;
        let killed = world.processes.borrow_mut().remove(world.draw(..count) as usize);
        world.log("kill", format_args!("of {}", killed.name));
    }
    if world.features.bucket_appears
        && world.chance(150)
        && !world.buckets.has_appeared.replace(true)
    {
        world.log("bucket appears", "");
    }
    world.buckets.land_late_uploads(world, 200);
    if world.chance(rates.refusals) {
        world.log("bucket refuses", "");
        world.buckets.refuses.set(true);
    } else if world.chance(300) {
        world.buckets.refuses.set(false);
    }
}

fn inject_disk_faults(world: &World, rates: &FaultRates) {
    let disk = &world.disk;
    if world.chance(rates.outages) {
        let (what, outage) = match world.chance(700) && world.features.has_repeatable_lengths() {
            true => ("power cut", Outage::PowerCut),
            false => ("crash", Outage::Crash),
        };
        let calls = world.draw(..300);
        world.log(what, format_args!("after {calls} more calls"));
        disk.suffer_after(calls, outage);
    }
    if world.chance(rates.full_disk) {
        let free = world.draw(..3000);
        world.log("full disk", format_args!("after {free} more bytes"));
        disk.set_free_bytes(Some(free));
    } else if rates.full_disk > 0 && world.chance(400) {
        disk.set_free_bytes(None);
    }
    if world.chance(rates.failed_syncs) {
        let syncs = world.draw(..12);
        world.log("failed fsync", format_args!("after {syncs} more"));
        disk.fail_sync_after(syncs);
    }
}

fn inject_clock_faults(world: &World, rates: &FaultRates) {
    if world.chance(rates.clock_steps) {
        world.set_clock_back(Duration::from_millis(world.draw(..20_000)));
    }
    if let Some(jump) = world.features.clock_jump.filter(|_| world.chance(rates.clock_jumps)) {
        world.log("clock jumps forward", format_args!("by {jump:?}"));
        if world.features.all_clocks_jump {
            world.clock_ahead.set(jump);
        } else {
            world.producer.write_with_clock_ahead(world, jump);
        }
    } else if world.chance(400) && !world.clock_ahead.take().is_zero() {
        world.log("clock is right again", "");
    }
}

/// Ends every fault.
pub fn stop(world: &World) {
    world.log("faults end", "");
    world.rates.take();
    if world.features.has_small_disk {
        // The disk keeps its size, so the faults that are planned are only put off.
        world.disk.suffer_after(u64::from(u32::MAX), Outage::Crash);
        world.disk.fail_sync_after(u64::MAX);
    } else {
        world.disk.fix();
    }
    world.clock_ahead.take();
    world.buckets.refuses.set(false);
}
