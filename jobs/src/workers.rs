//! Starting workers from the command line, and ending: the flags, the progress bars and the
//! summary.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::num::NonZero;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clap::Args;
use logferry_cluster::{SECRET_VARIABLE, Topology};
use logferry_engine::Engine;
use logferry_home::Home;
use logferry_spec::{parse_duration, parse_size};

use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::output::{counted, print};
use crate::{progress, signals, summary};

const MEMORY_BYTES_MIN: u64 = 16 << 20;
/// How long a peer may be quiet before it counts as frozen.
const PEER_SILENCE: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Resources {
    /// Worker threads in each process [default: the cores]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub workers: Option<u16>,
    /// The memory for records in each process; what does not fit spills to disk
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = parse_memory)]
    pub memory: usize,
    /// Disk space in the home that new records may not take [default: 5% of the disk, at most 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_min_free)]
    pub min_free: Option<u64>,
}

fn parse_min_free(text: &str) -> Result<u64, String> {
    if text == "0" { Ok(0) } else { parse_size(text) }
}

pub fn parse_memory(text: &str) -> Result<usize, String> {
    match parse_size(text)? {
        ..MEMORY_BYTES_MIN => Err("give at least 16MiB".to_owned()),
        bytes => Ok(usize::try_from(bytes).unwrap_or(usize::MAX)),
    }
}

#[derive(Args)]
pub struct GiveUp {
    /// How long a drain retries a failing bucket or home before it exits with 1
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    pub give_up_after: Duration,
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

impl Resources {
    /// Opens the home for a command that stores records.
    pub fn open_home(&self, global: &Global) -> Result<Home, CommandError> {
        let home = global.open_home()?;
        self.min_free.inspect(|&bytes| home.set_min_free(bytes));
        Ok(home)
    }

    pub fn threads(&self) -> usize {
        self.workers.map_or_else(cores, usize::from)
    }

    /// A cluster of this process alone.
    pub fn topology(&self) -> Topology {
        Topology {
            workers: self.threads(),
            process: 0,
            addresses: Vec::new(),
            secret: std::env::var(SECRET_VARIABLE).ok().filter(|secret| !secret.is_empty()),
            agreement: Vec::new(),
            startup: Duration::ZERO,
            silence: PEER_SILENCE,
        }
    }
}

/// Makes a panic on any thread end the process. Other workers would otherwise wait for ever.
pub fn exit_on_panic() {
    logferry_cluster::exit_on_panic(logferry_runtime::is_catching_panics, |line| {
        logferry_invoke::stop_children();
        tracing::error!("{line}");
    });
}

/// Runs `engine` until its jobs end, and withdraws its heartbeat. If a peer is lost, the process exits.
pub fn run_engine(engine: &Arc<Engine>) -> CommandResult {
    let lost = engine.clone();
    let result = engine.run(move |line| {
        tracing::error!("{line}");
        lost.leave();
        std::process::exit(1);
    });
    engine.leave();
    Ok(result?)
}

/// Runs `engine` in the foreground. Nothing is in memory alone, so a signal ends it at once.
/// Only the reporting process shows progress and the summary.
pub fn drive(
    global: &Global,
    engine: Arc<Engine>,
    is_drain: bool,
    is_reporter: bool,
) -> CommandResult {
    // Only the first of the signal and the engine prints the summary and picks the exit code.
    let ending = Arc::new(Mutex::new(()));
    let close = {
        let (engine, global) = (engine.clone(), global.clone());
        move |was_stopped: bool| -> CommandResult {
            std::mem::forget(ending.lock());
            progress::BARS.clear().ok();
            progress::BARS.set_draw_target(indicatif::ProgressDrawTarget::hidden());
            let summary = engine.summary();
            if is_reporter {
                print(&global, &summary, summary::of_run)?;
            }
            let errors = summary
                .jobs
                .iter()
                .flat_map(|job| job.errors.iter().map(|error| (&job.job, error)));
            let failed = errors
                .inspect(|(job, error)| {
                    if is_reporter {
                        tracing::error!(%job, "{error}")
                    }
                })
                .count()
                > 0;
            let again = "nothing is lost, and running the same command again goes on from here";
            match (failed, was_stopped && is_drain) {
                (false, false) => Ok(()),
                _ if !is_reporter => Err(CommandError::silent(1)),
                (true, _) => {
                    Err(CommandError::running(format!("not everything got through; {again}")))
                }
                (false, true) => {
                    Err(CommandError::running(format!("stopped before the end; {again}")))
                }
            }
        }
    };
    let (stopped, close_stopped) = (engine.clone(), close.clone());
    signals::on_stop(move || {
        logferry_cluster::announce_stop();
        stopped.leave();
        std::process::exit(close_stopped(true).map_or_else(CommandError::report, |()| 0).into());
    })?;
    if is_reporter && std::io::stderr().is_terminal() {
        show_progress(engine.clone());
    }
    run_engine(&engine)?;
    close(false)
}

fn show_progress(engine: Arc<Engine>) {
    let mut bars = HashMap::new();
    std::thread::spawn(move || {
        loop {
            for job in engine.summary().jobs {
                let bar =
                    bars.entry(job.job.to_string()).or_insert_with_key(|name| progress::bar(name));
                let (done, known) = job.progress;
                bar.set_length(known);
                bar.set_position(done);
                bar.set_message(counted(job.totals.records_out, "record"));
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    });
}
