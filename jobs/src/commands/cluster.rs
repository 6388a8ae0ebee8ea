//! `cluster`: starts `run` several times on this machine, and starts them all again if one fails.

use std::path::{Path, PathBuf};
use std::process::Command;

use clap::{Args, ValueEnum};

use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::job_files::store_jobs;
use crate::workers::{GiveUp, Resources, cores};

#[derive(Args)]
pub struct Arguments {
    /// Job files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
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
    let Arguments { files, processes, drain, give_up, resources } = arguments;
    // A wrong job file is then reported once, and not by each process.
    store_jobs(&global.open_home()?, &logferry_spec::load(&files)?, true)?;
    let processes = usize::from(processes);
    let workers = resources.workers.map_or((cores() / processes).max(1), usize::from);
    let program = std::env::current_exe()
        .map_err(|error| CommandError::running(format!("cannot find logferry: {error}")))?;
    let log_format = global.log_format.to_possible_value().expect("no format is hidden");

    let command = |process: usize, hostfile: &Path| {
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
        command.arg("--hostfile").arg(hostfile).arg("--").args(&files);
        command
    };
    match logferry_cluster::supervise(processes, command, drain)? {
        0 => Ok(()),
        code => Err(CommandError::silent(if code == 2 { 2 } else { 1 })),
    }
}
