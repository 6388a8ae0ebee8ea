//! A [`Tracker`] on a thread of its own, for a process that lives long.
//!
//! An answer is always brought up to date first. With no queries, the thread looks at each
//! journal once a minute, so that the next answer is quick and no history is trimmed unread.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use logferry_home::{Home, HomeError};

use crate::report::{Report, StatsQuery};
use crate::tracker::Tracker;

const REFRESH_INTERVAL: Duration = Duration::from_secs(60);

type Request = (StatsQuery, Sender<Result<Report, HomeError>>);

/// A handle on the thread, which ends when the last handle is dropped.
#[derive(Clone)]
pub struct Statistics(Sender<Request>);

impl Statistics {
    /// Starts following every job in `home`.
    pub fn start(home: Home) -> Self {
        let (sender, requests) = mpsc::channel();
        std::thread::spawn(move || serve(&home, &requests));
        Self(sender)
    }

    /// As [`Tracker::report`]. It blocks.
    pub fn report(&self, query: StatsQuery) -> Result<Report, HomeError> {
        let (sender, answer) = mpsc::channel();
        self.0.send((query, sender)).ok();
        answer.recv().map_err(|_| HomeError::Unavailable("statistics have stopped".into()))?
    }
}

fn serve(home: &Home, requests: &Receiver<Request>) {
    let mut tracker = Tracker::new(home.clone());
    let (mut round, mut next_round) = (Vec::new(), home.clock().instant());
    loop {
        if round.is_empty() && next_round <= home.clock().instant() {
            round.extend(home.refresh().unwrap_or_else(|_| home.catalog()).jobs.values().cloned());
            tracker.forget_expired(&Vec::from_iter(round.iter().map(|job| job.id)));
            next_round = home.clock().instant() + REFRESH_INTERVAL;
        }
        // A failure here comes again, and is reported, at the next query for that job.
        round.pop().map(|job| tracker.catch_up(&job, None));
        let pause =
            if round.is_empty() { next_round - home.clock().instant() } else { Duration::ZERO };
        match requests.recv_timeout(pause) {
            Ok((query, answer)) => drop(answer.send(tracker.report(&query))),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
