//! The tests' clock, and what a wrong wall clock may not do.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use super::*;

const DAY: i64 = 24 * 3600;

/// Its monotonic time moves only when told. Its wall time follows the system's, as file times do.
pub struct TestClock {
    instant: Mutex<Instant>,
    wall_offset_seconds: AtomicI64,
}

impl Default for TestClock {
    fn default() -> Self {
        Self { instant: SystemClock.instant().into(), wall_offset_seconds: 0.into() }
    }
}

impl TestClock {
    pub fn advance(&self, by: Duration) {
        *self.instant.lock().unwrap() += by;
    }

    pub fn set_wall_offset(&self, seconds: i64) {
        self.wall_offset_seconds.store(seconds, Ordering::SeqCst);
    }
}

impl Clock for TestClock {
    fn now(&self) -> Timestamp {
        let offset = self.wall_offset_seconds.load(Ordering::SeqCst);
        Timestamp::from_nanos(SystemClock.now().nanos() + offset * 1_000_000_000)
    }

    fn instant(&self) -> Instant {
        *self.instant.lock().unwrap()
    }
}

/// Has the job see a new file come and go, which is when it forgets old ones.
fn add_and_remove_a_file(fixture: &Fixture, number: u64) {
    fixture.put("other.log", lines(number..number + 1));
    fixture.drain();
    fixture.remove("other.log");
    fixture.drain();
}

#[test]
fn a_clock_that_jumps_a_year_forgets_no_file() {
    for (when_gone, later) in [(0, 365 * DAY), (-365 * DAY, 0), (365 * DAY, 0)] {
        let fixture = Fixture::new("*.log");
        fixture.put("app.log", lines(0..100));
        fixture.drain();
        fixture.clock.set_wall_offset(when_gone);
        fixture.rename("app.log", "../away");
        fixture.drain();
        fixture.clock.set_wall_offset(later);
        add_and_remove_a_file(&fixture, 100);
        fixture.clock.set_wall_offset(0);
        add_and_remove_a_file(&fixture, 101);
        fixture.rename("../away", "app.log");
        fixture.drain();
        fixture.assert_holds(&lines(0..102));
    }
}

#[test]
fn a_file_is_forgotten_once_it_has_really_been_gone_for_30_days() {
    let fixture = Fixture::new("*.log");
    fixture.put("app.log", lines(0..1));
    fixture.drain();
    fixture.remove("app.log");
    fixture.drain();
    for half_day in 1..=61 {
        fixture.clock.set_wall_offset(half_day * DAY / 2);
        fixture.put("other.log", lines(half_day as u64..half_day as u64 + 1));
        fixture.drain();
        let forgotten = half_day as u64 + 1 - fixture.status().files;
        assert!(half_day == 60 || (forgotten > 0) == (half_day > 60), "{half_day}");
    }
}

#[test]
fn a_jump_forward_neither_drops_a_rotated_file_nor_leaves_the_watermark_ahead() {
    let fixture = Fixture::new("app.log");
    fixture.put("app.log", lines(0..1));
    let mut run = fixture.follow();
    run.catch_up();
    fixture.rename("app.log", "app.log.1");
    run.run_for(5.0);
    fixture.clock.set_wall_offset(365 * DAY);
    run.run_for(120.0);
    fixture.append("app.log.1", lines(1..2));
    run.catch_up();
    fixture.assert_holds(&lines(0..2));
    fixture.clock.set_wall_offset(0);
    assert_eq!(fixture.status().caught_up, None);
}
