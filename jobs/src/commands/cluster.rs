//! `cluster`: starts `run` several times on this machine, and starts them all again if one fails.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use clap::{Args, ValueEnum};

use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::job_files::{JobFiles, NO_RELOAD_IN_A_DRAIN, warn_of_other_runners};
use crate::job_list::JobList;
use crate::signals::Hangups;
use crate::workers::{GiveUp, Resources, cores};

#[derive(Args)]
pub struct Arguments {
    /// Job files. SIGHUP reads them again
    #[arg(required_unless_present = "all_jobs", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Run every job in the home, including those made through the API or the console
    #[arg(long)]
    all_jobs: bool,
    /// Processes to start. They share the cores unless --workers is given
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    processes: u16,
    /// Take all present input through, flush open windows, print a summary and exit
    #[arg(long)]
    drain: bool,
    #[command(flatten)]
    give_up: GiveUp,
    #[command(flatten)]
    resources: Resources,
}

pub fn run(global: &Global, arguments: Arguments) -> CommandResult {
    let hangups = Hangups::catch()?;
    let Arguments { files, all_jobs, processes, drain, give_up, resources } = arguments;
    let (home, definitions) = (global.open_home()?, logferry_spec::load(&files)?);
    let mut files = JobFiles::store(&home, files, definitions, true)?;
    if all_jobs {
        warn_of_other_runners(&home);
    }
    let list = Arc::new(Mutex::new(JobList::new(&files.jobs)?));
    // Weak, so that the list's file is removed when this command ends.
    let reloaded = Arc::downgrade(&list);
    hangups.on_each(move || match reloaded.upgrade() {
        Some(_) if drain => tracing::warn!("{NO_RELOAD_IN_A_DRAIN}"),
        Some(list) => files.reload(all_jobs, |new| lock(&list).set(&new.jobs)),
        None => {}
    });

    let processes = usize::from(processes);
    let workers = resources.workers.map_or((cores() / processes).max(1), usize::from);
    let program = std::env::current_exe()
        .map_err(|error| CommandError::running(format!("cannot find logferry: {error}")))?;
    let log_format = global.log_format.to_possible_value().expect("no format is hidden");

    let command = |process: usize, hostfile: &Path| {
        let list = lock(&list);
        // If this fails and the file is gone, the processes say so and are started again.
        list.write().ok();
        let mut command = Command::new(&program);
        command.arg("run").args([
            format!("--home={}", global.home),
            format!("--log-format={}", log_format.get_name()),
            format!("--processes={processes}"),
            format!("--process={process}"),
            format!("--workers={workers}"),
            format!("--memory={}B", resources.memory),
            format!("--give-up-after={}ms", give_up.give_up_after.as_millis()),
        ]);
        command.args(resources.min_free.map(|bytes| format!("--min-free={bytes}B")));
        command.args(drain.then_some("--drain")).args(global.json.then_some("--json"));
        command.args(all_jobs.then_some("--all-jobs"));
        command.arg("--hostfile").arg(hostfile).arg("--job-list").arg(list.path());
        command
    };
    match logferry_cluster::supervise(processes, command, drain)? {
        0 => Ok(()),
        code => Err(CommandError::silent(if code == 2 { 2 } else { 1 })),
    }
}

fn lock(list: &Mutex<JobList>) -> MutexGuard<'_, JobList> {
    list.lock().unwrap_or_else(PoisonError::into_inner)
}
