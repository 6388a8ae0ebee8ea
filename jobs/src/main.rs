//! The `logferry` command. Results go to standard output and progress to standard error. It exits
//! with 0 on success, 1 after a failure while running, and 2 for a wrong command line or job file.

mod cli;
mod commands;
mod console_backend;
mod error;
mod global;
mod job_files;
mod job_list;
mod logging;
mod output;
mod partition_range;
mod progress;
mod signals;
mod summary;
mod workers;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    logferry_invoke::init_sandbox();
    let cli = cli::Cli::parse();
    // A server keeps closer to its memory limits if what its connections free goes back at once.
    if !matches!(cli.command, cli::Command::Serve(_)) {
        raise_trim_threshold();
    }
    logging::start(cli.global.log_format);
    match cli.global.register_buckets().and_then(|()| cli.command.run(&cli.global)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => ExitCode::from(error.report()),
    }
}

/// glibc gives freed memory back to the kernel once it passes twice the largest block that was
/// ever freed. A batch's buffers pass that together, so each batch would fault its pages in again.
fn raise_trim_threshold() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(4 << 20)));
}
