//! Processes that are killed, suspended and stopped, by themselves and under a supervisor.

use nix::sys::signal::{Signal, kill};
use tempfile::NamedTempFile;

use super::free_addresses;
use super::harness::{PROCESSES, Process, Role, Script, command, run_role};
use crate::SECRET_VARIABLE;

fn hostfile() -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, free_addresses(PROCESSES).join("\n")).unwrap();
    file
}

fn member(index: usize, hostfile: &NamedTempFile, script: &Script) -> std::process::Command {
    command(&Role::Member { index, hostfile: hostfile.path().into(), script: script.clone() })
}

fn serving_cluster() -> [Process; PROCESSES] {
    let hostfile = hostfile();
    let cluster = [0, 1, 2].map(|index| Process::start(member(index, &hostfile, &Script::Serve)));
    cluster.iter().for_each(|process| drop(process.serving(1)));
    cluster
}

fn supervisor(script: Script, until_done: bool) -> Process {
    Process::start(command(&Role::Supervisor { script, until_done }))
}

#[track_caller]
fn assert_only_line(process: Process, expected: &str) {
    let (code, lines) = process.finish();
    assert!(matches!(&lines[..], [line] if line.contains(expected)), "{lines:?}");
    assert_eq!(code, Some(1));
}

/// The supervisor's exit code and its own lines.
fn outcome(supervisor: Process) -> (Option<i32>, Vec<String>) {
    let (code, mut lines) = supervisor.finish();
    lines.retain(|line| line.starts_with("logferry: "));
    (code, lines)
}

#[test]
fn a_lost_process_is_named_in_one_line_by_each_peer() {
    run_role();
    for (signal, expected) in [
        (Signal::SIGKILL, "fatal: process 1 died"),
        (Signal::SIGTERM, "fatal: process 1 was stopped"),
    ] {
        let [first, victim, last] = serving_cluster();
        victim.signal(signal);
        assert_only_line(first, expected);
        assert_only_line(last, expected);
        assert_eq!(victim.finish().1, [""; 0]);
    }
}

#[test]
fn a_frozen_process_is_noticed_and_blames_only_itself() {
    run_role();
    let [first, victim, last] = serving_cluster();
    victim.signal(Signal::SIGSTOP);
    assert_only_line(first, "fatal: process 1 is frozen");
    assert_only_line(last, "fatal: process 1 is frozen");
    victim.signal(Signal::SIGCONT);
    assert_only_line(victim, "fatal: this process (1) was frozen");
}

#[test]
fn a_panic_ends_every_process_with_one_line() {
    run_role();
    let hostfile = hostfile();
    for process in [0, 1, 2].map(|index| Process::start(member(index, &hostfile, &Script::Panic))) {
        assert_only_line(process, ": out of cheese");
    }
}

#[test]
fn a_wrong_secret_gets_a_line_on_both_sides() {
    run_role();
    let hostfile = hostfile();
    let [listener, dialer] = [(0, "one"), (1, "another")].map(|(index, secret)| {
        let mut command = member(index, &hostfile, &Script::Finish);
        command.env(SECRET_VARIABLE, secret);
        Process::start(command)
    });
    assert!(dialer.line("error: process 0").contains("has a different cluster secret"));
    assert_eq!(dialer.finish().0, Some(2));
    let line = listener.line("logferry: refused a process at 127.0.0.1");
    assert!(line.contains("has a different cluster secret"));
}

#[test]
fn the_supervisor_passes_on_what_the_processes_decide() {
    run_role();
    for (script, until_done, code) in [
        (Script::Finish, true, 0),
        (Script::ExitAfter(1), true, 1),
        (Script::ExitBefore(1), true, 1),
        (Script::ExitBefore(2), true, 2),
        (Script::ExitBefore(2), false, 2),
    ] {
        assert_eq!(outcome(supervisor(script, until_done)), (Some(code), vec![]));
    }
}

#[test]
fn a_drain_is_restarted_after_a_crash_but_not_for_ever() {
    run_role();
    let folder = tempfile::tempdir().unwrap();
    let (code, lines) = outcome(supervisor(Script::PanicOnce(folder.path().join("once")), true));
    assert!(matches!(&lines[..], [line] if line.contains("cheese; restarting")), "{lines:?}");
    assert_eq!(code, Some(0));

    let (code, lines) = outcome(supervisor(Script::Panic, true));
    assert!(lines.len() == 3 && lines[2].ends_with("giving up after 2 restarts"), "{lines:?}");
    assert_eq!(code, Some(1));
}

#[test]
fn the_supervisor_replaces_a_whole_generation() {
    run_role();
    let supervisor = supervisor(Script::Serve, false);
    let mut members = supervisor.serving(PROCESSES);
    for (signal, cause) in [
        (Signal::SIGKILL, "process 1 was killed by SIGKILL"),
        (Signal::SIGSTOP, "process 1 is frozen"),
        (Signal::SIGTERM, "process 1 was stopped"),
    ] {
        kill(members[1], signal).unwrap();
        let line = supervisor.line("logferry: ");
        assert!(line.contains(cause) && line.contains("restarting"), "{line}");
        assert!(members.iter().all(|&old| kill(old, None).is_err()));
        members = supervisor.serving(PROCESSES);
    }
    supervisor.signal(Signal::SIGTERM);
    assert_eq!(outcome(supervisor), (Some(0), vec![]));
}

#[test]
fn no_process_outlives_the_supervisor() {
    run_role();
    for (signal, until_done, code) in [
        (Signal::SIGINT, false, Some(0)),
        (Signal::SIGTERM, true, Some(1)),
        (Signal::SIGKILL, false, None),
    ] {
        let temporary = tempfile::tempdir().unwrap();
        let mut command = command(&Role::Supervisor { script: Script::Serve, until_done });
        command.env("TMPDIR", temporary.path());
        let supervisor = Process::start(command);
        supervisor.serving(PROCESSES);
        supervisor.signal(signal);
        assert_eq!(supervisor.finish().0, code);
        let hostfiles_left = temporary.path().read_dir().unwrap().count();
        assert_eq!(hostfiles_left, usize::from(signal == Signal::SIGKILL));
    }
}
