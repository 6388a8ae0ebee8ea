//! `run`: stores the jobs in job files, and runs them as one process of a cluster, or alone.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use logferry_cluster::Topology;
use logferry_engine::{Engine, Jobs, Launch};
use logferry_home::Job;
use logferry_record::HashKey;
use logferry_spec::{Definitions, parse_duration};

use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::job_files::store_jobs;
use crate::output::counted;
use crate::workers::{self, GiveUp, Resources};

#[derive(Args)]
pub struct Arguments {
    /// Job files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Take all present input through, flush open windows, print a summary and exit
    #[arg(long)]
    drain: bool,
    #[command(flatten)]
    give_up: GiveUp,
    #[command(flatten)]
    resources: Resources,
    /// Processes in the cluster
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1)]
    processes: usize,
    /// Which of them this is, from 0
    #[arg(short, long, value_name = "I", default_value_t = 0)]
    process: usize,
    /// HOST:PORT of each process, one a line [default: localhost, from port 2101]
    #[arg(long, value_name = "FILE")]
    hostfile: Option<PathBuf>,
    /// How long to wait for the other processes to start
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    connect_timeout: Duration,
}

pub fn run(global: &Global, arguments: Arguments) -> CommandResult {
    workers::exit_on_panic();
    let Arguments {
        files,
        drain,
        give_up,
        resources,
        processes,
        process,
        hostfile,
        connect_timeout,
    } = arguments;
    let addresses = logferry_cluster::addresses(processes, hostfile.as_deref())?;
    let (definitions, is_reporter) = (logferry_spec::load(&files)?, process == 0);
    let home = resources.open_home(global)?;
    let jobs = store_jobs(&home, &definitions, is_reporter)?;
    if is_reporter {
        log_jobs(&definitions, &jobs, processes, drain);
    }

    let specs = Vec::from_iter(definitions.jobs.iter().map(|job| (&job.name, &job.spec)));
    let digest = HashKey::of(&serde_json::to_vec(&specs).map_err(CommandError::usage)?);
    let agreement = [
        ("the version of logferry", env!("CARGO_PKG_VERSION").to_owned()),
        ("the job files (by digest)", digest.to_string()),
        (
            "the home (by its job ids)",
            jobs.iter().fold(0, |all, job| all ^ job.id.number()).to_string(),
        ),
        ("--drain", drain.to_string()),
    ];
    let agreement = agreement.into_iter().map(|(term, value)| (term.to_owned(), value)).collect();
    let topology = Topology {
        process,
        addresses,
        agreement,
        startup: connect_timeout,
        ..resources.topology()
    };
    logferry_server::host_handlers(&home);
    let (jobs, give_up_after) = (Jobs::Listed(jobs), drain.then_some(give_up.give_up_after));
    let engine = Engine::new(Launch {
        home,
        jobs,
        topology,
        memory_bytes: resources.memory,
        drain: give_up_after,
    })?;
    workers::drive(global, engine, drain, is_reporter)
}

fn log_jobs(definitions: &Definitions, jobs: &[Arc<Job>], processes: usize, drain: bool) {
    for (definition, job) in definitions.jobs.iter().zip(jobs) {
        if job.stopped && !drain {
            tracing::warn!(job = %job.name, "it is stopped; `logferry job start {}` resumes it", job.name);
        }
        if let Some(stated) = definition.spec.process().filter(|&stated| stated >= processes) {
            let used = stated % processes;
            tracing::warn!(job = %job.name, "there is no process {stated}, so it runs on process {used}");
        }
    }
    if !drain {
        tracing::info!("running {} until stopped", counted(jobs.len() as u64, "job"));
    }
}
