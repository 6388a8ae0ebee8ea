//! `completions`: prints a shell's completion script.

use clap::{Args, Command};
use clap_complete::Shell;
use serde::Serialize;

use crate::error::CommandResult;
use crate::global::Global;
use crate::output;

#[derive(Args)]
pub struct Arguments {
    /// The shell
    shell: Shell,
}

#[derive(Serialize)]
struct Completions {
    shell: String,
    script: String,
}

/// `root` describes the whole command line.
pub fn run(global: &Global, Arguments { shell }: Arguments, mut root: Command) -> CommandResult {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut root, "logferry", &mut script);
    let script = String::from_utf8_lossy(&script).into_owned();
    output::print(global, &Completions { shell: shell.to_string(), script }, |it| it.script.clone())
}
