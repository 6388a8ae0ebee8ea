//! The ingest operator. It runs a source in the background, on one worker of the cluster, and holds
//! a capability for as long as more input may come.
//!
//! ```ignore
//! let progress = scope.ingest(env, process, run);
//! ```

use logferry_record::Timestamp;
use timely::dataflow::operators::generic::operator;

use crate::environment::JobEnv;
use crate::mailbox::Mailbox;
use crate::messages::{JobEvent, JobProgress, Outcome, Report};
use crate::time::{JobScope, JobStream, VecBuilder};
use crate::watermark::TrackWatermark;

/// Adds [`Self::ingest`] to a scope.
pub trait Ingest<'scope> {
    /// Calls `run` on the first worker of the process with the index `process`.
    fn ingest(
        self,
        env: &JobEnv,
        process: usize,
        run: impl FnOnce(&(dyn Fn(JobEvent) + Sync)) -> Outcome + Send + 'static,
    ) -> JobStream<'scope, JobProgress>;
}

impl<'scope> Ingest<'scope> for JobScope<'scope> {
    fn ingest(
        self,
        env: &JobEnv,
        process: usize,
        run: impl FnOnce(&(dyn Fn(JobEvent) + Sync)) -> Outcome + Send + 'static,
    ) -> JobStream<'scope, JobProgress> {
        let reports =
            operator::source::<_, VecBuilder<Report>, _, _>(self, "Ingest", |capability, info| {
                let mailbox = Mailbox::new(&env.process, self, &info);
                let is_ours = env.worker == process * env.process.workers % env.peers;
                let mut capability = is_ours.then_some(capability);
                if is_ours {
                    let sender = mailbox.sender();
                    mailbox.spawn_long(move || JobEvent::Ended {
                        outcome: run(&|event| sender.send(event)),
                        reached: Timestamp::default(),
                    });
                }
                move |output| {
                    while let (Some(held), Some(event)) = (&capability, mailbox.receive()) {
                        let has_ended = matches!(event, JobEvent::Ended { .. });
                        output.session(held).give(Report { shard: None, event });
                        capability.take_if(|_| has_ended);
                    }
                }
            });
        reports.watermark(env)
    }
}
