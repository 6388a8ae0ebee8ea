//! Seeded runs of appends and rotations, as logrotate makes them, one system call at a time.

use std::cell::RefCell;
use std::sync::mpsc;

use fastrand::Rng;

use super::*;

struct Logger<'a> {
    fixture: &'a Fixture,
    rng: Rng,
    /// What each new file starts with.
    header: String,
    written: String,
    next: u64,
    /// The endings of the rotated files, newest first.
    rotated: Vec<&'static str>,
    /// Called between any two steps.
    pause: &'a dyn Fn(&mut Rng),
}

impl Logger<'_> {
    fn pause(&mut self) {
        (self.pause)(&mut self.rng);
    }

    fn log(&mut self, name: &str, is_new: bool) {
        let count = [1, 2, 20, 700][self.rng.usize(..4)];
        let header = if is_new { self.header.as_str() } else { "" };
        let text = format!("{header}{}", lines(self.next..self.next + count));
        self.fixture.append(name, &text);
        self.written += &text;
        self.next += count;
        self.pause();
    }

    fn put_in_pieces(&mut self, name: &str, content: &[u8]) {
        let (first, second) = content.split_at(self.rng.usize(..=content.len()));
        for piece in [&[], first, second] {
            self.fixture.append(name, piece);
            self.pause();
        }
    }

    fn rotate(&mut self) {
        let fixture = self.fixture;
        if self.rotated.first() == Some(&"") && self.rng.bool() {
            self.put_in_pieces("app.log.1.gz", &gzip(fixture.content("app.log.1")));
            fixture.retire("app.log.1", "app.log.1.gz");
            self.rotated[0] = ".gz";
            self.pause();
        }
        for (index, ending) in self.rotated.iter().enumerate().rev() {
            let name = |n: usize| format!("app.log.{n}{ending}");
            fixture.rename(&name(index + 1), &name(index + 2));
        }
        self.rotated.insert(0, "");
        self.pause();
        if self.rng.bool() {
            fixture.rename("app.log", "app.log.1");
            self.pause();
            if self.rng.bool() {
                self.log("app.log.1", false);
            }
        } else {
            self.put_in_pieces("app.log.1", &fixture.content("app.log"));
            fixture.put("app.log", "");
            self.pause();
        }
        self.log("app.log", true);
    }
}

/// Returns all that was logged.
fn log_and_rotate(fixture: &Fixture, seed: u64, pause: &dyn Fn(&mut Rng)) -> String {
    println!("seed {seed}");
    let header = "# the same in every file\n".repeat([0, 1, 1000][seed as usize % 3]);
    let (rng, (written, rotated)) = (Rng::with_seed(seed), Default::default());
    let mut logger = Logger { fixture, rng, header, written, next: 0, rotated, pause };
    logger.log("app.log", true);
    for _ in 0..20 {
        if logger.rng.bool() { logger.rotate() } else { logger.log("app.log", false) }
    }
    logger.written
}

pub(super) fn seeds(usual: u64) -> Range<u64> {
    0..std::env::var("LOGFERRY_TEST_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

#[test]
fn runs_between_any_steps_store_each_line_once() {
    for seed in seeds(9) {
        let fixture = Fixture::new("app.log*");
        let one_in = [2, 5, 15][seed as usize / 3 % 3];
        let written = log_and_rotate(&fixture, seed, &|rng| {
            if rng.u8(..one_in) == 0 {
                fixture.drain();
            }
        });
        fixture.drain();
        fixture.assert_holds(&written);
    }
}

#[test]
fn a_job_that_follows_through_it_all_stores_each_line_once() {
    for seed in seeds(6) {
        let fixture = &Fixture::new("app.log*");
        // The job makes each burst of steps while the logger goes on to its next system calls.
        let (bursts, next_burst) = mpsc::sync_channel::<u64>(0);
        let written = thread::scope(|scope| {
            scope.spawn(move || {
                let mut run = fixture.follow();
                for steps in next_burst {
                    // A restart loses the open files and all that was being waited for.
                    if seed % 2 == 1 && steps == 0 {
                        run = fixture.follow();
                    }
                    (0..steps).for_each(|_| _ = run.step());
                }
                run.catch_up();
            });
            let one_in = [1, 10, 3][seed as usize / 2 % 3];
            log_and_rotate(fixture, seed, &move |rng| {
                if rng.u8(..one_in) == 0 {
                    bursts.send(rng.u64(..9)).unwrap();
                }
            })
        });
        fixture.assert_holds(&written);
    }
}

#[test]
fn two_processes_that_follow_and_drain_through_it_all_store_each_line_once() {
    for seed in seeds(6) {
        let fixture = Fixture::new("app.log*");
        let runs = RefCell::new([fixture.follow(), fixture.follow()]);
        let written = log_and_rotate(&fixture, seed, &|rng| {
            // The second process is frozen for most of the time.
            match rng.u8(..16) {
                0 => fixture.drain(),
                n @ 1..8 => {
                    let run = &mut runs.borrow_mut()[usize::from(n == 1)];
                    (0..rng.u8(..9)).for_each(|_| _ = run.step());
                }
                _ => {}
            }
        });
        for _ in 0..2 {
            runs.borrow_mut().iter_mut().for_each(|run| run.run_for(5.0));
            fixture.clock.advance(Duration::from_secs(60));
        }
        runs.borrow_mut().iter_mut().for_each(|run| run.run_for(15.0));
        fixture.assert_holds(&written);
    }
}
