//! `replay`: puts an ETL job's dead letters through its present function, once each.

use clap::Args;
use logferry_engine::{Engine, Jobs, Launch};
use logferry_home::Name;
use logferry_status::dead_letters;

use crate::error::CommandResult;
use crate::global::Global;
use crate::workers::{self, GiveUp, Resources};

#[derive(Args)]
pub struct Arguments {
    /// The ETL job
    job: Name,
    /// Replay the dead letters of deleted jobs that had this name instead. Those that such a job had
    /// replayed itself are delivered again
    #[arg(long)]
    earlier: bool,
    #[command(flatten)]
    give_up: GiveUp,
    #[command(flatten)]
    resources: Resources,
}

pub fn run(
    global: &Global,
    Arguments { job, earlier, give_up, resources }: Arguments,
) -> CommandResult {
    workers::exit_on_panic();
    let home = resources.open_home(global)?;
    let job = home.catalog().job(&job)?.clone();
    if !earlier && dead_letters::count_earlier(&home, &job)? > 0 {
        tracing::info!(job = %job.name, "dead letters of an earlier job with this name are left alone; --earlier replays them");
    }
    let jobs = if earlier { Jobs::ReplayEarlier(job) } else { Jobs::Replay(job) };
    let (topology, drain) = (resources.topology(), Some(give_up.give_up_after));
    let engine =
        Engine::new(Launch { home, jobs, topology, memory_bytes: resources.memory, drain })?;
    workers::drive(global, engine.into(), true, true)
}
