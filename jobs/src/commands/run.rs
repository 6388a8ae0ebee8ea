//! `run`: stores the jobs in job files, and runs them as one process of a cluster, or alone.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use logferry_cluster::Topology;
use logferry_engine::{Engine, Jobs, Launch};
use logferry_home::{Home, Job};
use logferry_record::HashKey;
use logferry_spec::{Spec, parse_duration};

use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::job_files::{JobFiles, NO_RELOAD_IN_A_DRAIN, warn_of_other_runners};
use crate::job_list;
use crate::output::counted;
use crate::signals::Hangups;
use crate::workers::{self, GiveUp, Resources};

#[derive(Args)]
pub struct Arguments {
    /// Job files. SIGHUP reads them again
    #[arg(required_unless_present_any = ["all_jobs", "job_list"], value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Run every job in the home, including those made through the API or the console
    #[arg(long)]
    all_jobs: bool,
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
    /// The jobs that `cluster` has stored, in place of job files
    #[arg(long, hide = true, conflicts_with = "files")]
    job_list: Option<PathBuf>,
}

pub fn run(global: &Global, arguments: Arguments) -> CommandResult {
    let hangups = Hangups::catch()?;
    workers::exit_on_panic();
    let Arguments { all_jobs, drain, processes, process, ref resources, ref job_list, .. } =
        arguments;
    let addresses = logferry_cluster::addresses(processes, arguments.hostfile.as_deref())?;
    let (definitions, is_first) = (logferry_spec::load(&arguments.files)?, process == 0);
    let home = resources.open_home(global)?;
    let mut files = JobFiles::store(&home, arguments.files.clone(), definitions, is_first)?;
    let listed = match job_list {
        _ if all_jobs => home.catalog().jobs.values().cloned().collect(),
        Some(path) => job_list::read(&home, path)?,
        None => files.jobs.clone(),
    };
    if is_first {
        log_jobs(&listed, processes, drain);
    }
    if is_first && all_jobs && job_list.is_none() {
        warn_of_other_runners(&home);
    }

    let (agreement, startup) = (agreement(&arguments, &home, &files)?, arguments.connect_timeout);
    logferry_server::host_handlers(&home);
    let engine = Arc::new(Engine::new(Launch {
        home: home.clone(),
        jobs: match job_list {
            _ if all_jobs => Jobs::All,
            Some(_) => Jobs::Assigned(listed.clone()),
            None => Jobs::Listed(listed.clone()),
        },
        topology: Topology { process, addresses, agreement, startup, ..resources.topology() },
        memory_bytes: resources.memory,
        drain: drain.then_some(arguments.give_up.give_up_after),
    })?);

    let reloaded = engine.clone();
    match job_list.clone() {
        Some(path) if is_first && !drain && !all_jobs => {
            job_list::follow(home, path, &listed, move |jobs| reloaded.replace_jobs(jobs));
        }
        // The supervisor reloads, and this process only outlives the signal.
        Some(_) => {}
        None if drain => hangups.on_each(|| tracing::warn!("{NO_RELOAD_IN_A_DRAIN}")),
        None => hangups.on_each(move || {
            files.reload(all_jobs, |new| {
                if is_first {
                    reloaded.replace_jobs(new.jobs.clone());
                } else if !all_jobs {
                    tracing::info!("jobs are added and removed when process 0 gets SIGHUP");
                }
                Ok(())
            });
        }),
    }
    workers::drive(global, engine, drain, is_first)
}

/// What must be the same in every process of a cluster.
fn agreement(
    arguments: &Arguments,
    home: &Home,
    files: &JobFiles,
) -> Result<Vec<(String, String)>, CommandError> {
    let specs = Vec::from_iter(files.definitions.jobs.iter().map(|job| (&job.name, &job.spec)));
    let digest = HashKey::of(&serde_json::to_vec(&specs).map_err(CommandError::usage)?);
    let ids = files.jobs.iter().fold(0, |all, job| all ^ job.id.number());
    let terms = [
        ("the version of logferry", env!("CARGO_PKG_VERSION").to_owned()),
        ("the job files (by digest)", digest.to_string()),
        match files.jobs.len() {
            0 => ("--home", home.to_string()),
            _ => ("the home (by its job ids)", ids.to_string()),
        },
        ("--drain", arguments.drain.to_string()),
        ("--all-jobs", arguments.all_jobs.to_string()),
    ];
    Ok(terms.into_iter().map(|(term, value)| (term.to_owned(), value)).collect())
}

fn log_jobs(jobs: &[Arc<Job>], processes: usize, drain: bool) {
    for job in jobs {
        if job.stopped && !drain {
            tracing::warn!(job = %job.name, "it is stopped; `logferry job start {}` resumes it", job.name);
        }
        let stated = Spec::of(job).ok().and_then(|spec| spec.process());
        if let Some(stated) = stated.filter(|&stated| stated >= processes) {
            let used = stated % processes;
            tracing::warn!(job = %job.name, "there is no process {stated}, so it runs on process {used}");
        }
    }
    if !drain {
        tracing::info!("running {} until stopped", counted(jobs.len() as u64, "job"));
    }
}
