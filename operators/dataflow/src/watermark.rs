//! The watermark operator. It gives every worker every report, records them in the process's
//! metrics, and makes the frontier true: once its output's frontier has passed a time, everything
//! that the job takes and that was received before that time is committed.
//!
//! A shard's capability alone cannot promise that, because a shard that is stopped or gives up must
//! drop its capability for the dataflow to end. So ending is a message. The shard reports the time
//! that it reached, at a time no later than that, and timely cannot move this operator's input
//! frontier past the message until the operator has read it. From then on the operator holds its own
//! capability at that time, until it sends [`JobProgress::Ended`].
//!
//! ```ignore
//! let committed = reports.watermark(env);
//! ```

use logferry_record::Timestamp;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use crate::broadcast::broadcast;
use crate::environment::JobEnv;
use crate::messages::{JobEvent, JobProgress, Report};
use crate::time::{JobStream, Time, UNCONNECTED, advance};

pub(crate) trait TrackWatermark<'scope> {
    fn watermark(self, env: &JobEnv) -> JobStream<'scope, JobProgress>;
}

impl<'scope> TrackWatermark<'scope> for JobStream<'scope, Report> {
    fn watermark(self, env: &JobEnv) -> JobStream<'scope, JobProgress> {
        let mut builder = OperatorBuilder::new("Watermark".to_owned(), self.scope());
        let (mut output, stream) = builder.new_output::<Vec<JobProgress>>();
        // Unconnected, so that only this operator's capability makes up the output's frontier.
        let mut input = builder.new_input_connection(self, broadcast(), UNCONNECTED);
        let env = env.clone();
        builder.build(move |mut capabilities| {
            let (mut capability, mut limit) = (capabilities.pop(), Time::start_of(u32::MAX));
            move |frontiers| {
                let mut progress = Vec::new();
                input.for_each(|time, reports| {
                    for report in reports.drain(..) {
                        if let JobEvent::Ended { reached, .. } = report.event
                            && reached < Timestamp::MAX
                        {
                            limit =
                                limit.min(time.least().expect("reports have a time").at(reached));
                        }
                        progress.extend(progress_of(&report));
                        record(&env, report);
                    }
                });
                let Some(held) = &mut capability else { return };
                let frontier = frontiers[0].frontier().first().map(|time| time.at(time.received));
                progress.extend(frontier.is_none().then_some(JobProgress::Ended));
                progress.dedup();
                if !progress.is_empty() {
                    output.activate().give(held, &mut progress);
                }
                match frontier {
                    Some(frontier) => advance(held, frontier.min(limit)),
                    None => capability = None,
                }
            }
        });
        stream
    }
}

fn progress_of(Report { shard, event }: &Report) -> Option<JobProgress> {
    match event {
        JobEvent::Committed(_) => Some(JobProgress::Committed),
        JobEvent::Ended { outcome, reached } if *reached < Timestamp::MAX => {
            Some(JobProgress::ShardEndedEarly((*shard)?, outcome.clone()))
        }
        _ => None,
    }
}

/// Every worker gets the report, and the first of each process records it.
fn record(env: &JobEnv, report: Report) {
    let process = &env.process;
    if env.worker.is_multiple_of(process.workers) {
        process.metrics.record(env.id, &env.name, report, process.home.now(), process.index == 0);
    }
}
