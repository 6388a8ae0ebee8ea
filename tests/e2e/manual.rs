//! The manual: the commands of the tutorial and of each guide are run, and every link is followed.
//!
//! A page's `sh` blocks run in order in one shell, in an empty directory. The lines of a `text`
//! block must appear in the output of the `sh` block before it, where `…` stands for any text.
//! `console` blocks need root or another machine, and are not run. `LOGFERRY_TEST_BINARY` names an
//! installed binary to run in place of this build's.

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use regex::Regex;

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Each is replaced by a free port.
const DOCUMENTED_PORTS: [&str; 3] = [":7480", ":2101", ":2102"];

macro_rules! pages {
    ($($(#[$condition:meta])* $test:ident: $page:literal,)*) => {
        const RUN: &[&str] = &[$($page),*];
        $($(#[$condition])* #[test] fn $test() { run_page($page) })*
    };
}

pages! {
    getting_started: "docs/getting-started.md",
    nginx: "docs/guides/nginx.md",
    kubernetes: "docs/guides/kubernetes.md",
    agents: "docs/guides/agents.md",
    cloud_logs: "docs/guides/cloud-logs.md",
    #[cfg(feature = "kafka")]
    kafka_connect: "docs/guides/kafka-connect.md",
    masking: "docs/guides/masking.md",
    wrong_rule: "docs/guides/wrong-rule.md",
    erasing: "docs/guides/erasing.md",
    backfill: "docs/guides/backfill.md",
    small_files: "docs/guides/small-files.md",
    iceberg: "docs/guides/iceberg.md",
    incident: "docs/guides/incident.md",
    task_statistics: "docs/guides/task-statistics.md",
    log_service: "docs/guides/log-service.md",
    cluster: "docs/guides/cluster.md",
    backup: "docs/guides/backup.md",
    troubleshooting: "docs/guides/troubleshooting.md",
}

/// Kills what a page's script started in the background, if the script did not.
struct ProcessGroup(Pid);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        killpg(self.0, Signal::SIGKILL).ok();
    }
}

fn fenced_block() -> Regex {
    Regex::new(r"(?ms)^```(\w*)\n(.*?)^```$").unwrap()
}

fn run_page(page: &str) {
    let mut text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let listeners = DOCUMENTED_PORTS.map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    for (documented, listener) in DOCUMENTED_PORTS.into_iter().zip(listeners) {
        text = text.replace(documented, &format!(":{}", listener.local_addr().unwrap().port()));
    }
    // Each `sh` block, and the lines that it must print.
    let mut steps: Vec<(&str, Vec<&str>)> = Vec::new();
    for (_, [language, body]) in fenced_block().captures_iter(&text).map(|it| it.extract()) {
        match language {
            "sh" => steps.push((body, Vec::new())),
            "text" => steps.last_mut().unwrap().1.extend(body.lines().filter(|it| !it.is_empty())),
            _ => {}
        }
    }
    assert!(steps.iter().any(|(_, expected)| !expected.is_empty()), "{page} shows no output");

    let sandbox = Sandbox::new();
    let mut script = "set -eo pipefail; mkdir output work; cd work\n".to_owned();
    for (number, (commands, _)) in steps.iter().enumerate() {
        script += &format!("exec >../output/{number} 2>&1\n{commands}");
    }
    let mut bash = sandbox.program("bash");
    bash.args(["-c", &script]).env("PATH", search_path(&sandbox)).process_group(0);
    let running = Running::start(bash);
    let _group = ProcessGroup(Pid::from_raw(running.child.id() as i32));
    let status = running.output().status;

    let last = sandbox.files("output").len() - 1;
    let output = |number: usize| sandbox.text(&format!("output/{number}"));
    assert!(status.success(), "{page}: {status}\n{}\n{}", steps[last].0, output(last));
    for (number, (commands, expected)) in steps.iter().enumerate() {
        let printed = output(number);
        for line in expected {
            assert!(has_line(&printed, line), "{page}: no {line:?} after\n{commands}\n{printed}");
        }
    }
}

/// The binary under test, then the tests' Python with DuckDB, then jq, then the system's programs.
fn search_path(sandbox: &Sandbox) -> String {
    let binary = std::env::var_os("LOGFERRY_TEST_BINARY");
    let binary = fs::canonicalize(binary.unwrap_or(env!("CARGO_BIN_EXE_logferry").into())).unwrap();
    fs::create_dir(sandbox.path("bin")).unwrap();
    std::os::unix::fs::symlink(binary, sandbox.path("bin/logferry")).unwrap();
    let variable = |name| std::env::var(name).expect("run tests/run");
    let [python, jq] = ["LOGFERRY_TEST_PYTHON", "LOGFERRY_TEST_WEED"]
        .map(|name| Path::new(&variable(name)).parent().unwrap().display().to_string());
    format!("{}:{python}:{jq}:{}", sandbox.path("bin").display(), variable("PATH"))
}

/// Whether a line of `printed` matches `expected`, with any amount of space between words.
fn has_line(printed: &str, expected: &str) -> bool {
    let words = expected.split_whitespace().map(|word| regex::escape(word).replace('…', ".*"));
    let pattern = format!(r"(?m)^\s*{}\s*$", Vec::from_iter(words).join(" +"));
    Regex::new(&pattern).unwrap().is_match(printed)
}

fn all_pages() -> Vec<PathBuf> {
    let mut pages = vec![Path::new(ROOT).join("README.md")];
    let mut directories = vec![Path::new(ROOT).join("docs")];
    while let Some(directory) = directories.pop() {
        for path in directory.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                directories.push(path);
            } else if path.extension().is_some_and(|extension| extension == "md") {
                pages.push(path);
            }
        }
    }
    pages
}

fn without_code_blocks(page: &Path) -> String {
    fenced_block().replace_all(&fs::read_to_string(page).unwrap(), "").into_owned()
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let text = without_code_blocks(page);
    let headings = text.lines().filter_map(|line| line.strip_prefix('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        words.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
    };
    headings.map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_linked() {
    let link = Regex::new(r"\]\(([^)#\s]*)#?([^)\s]*)\)").unwrap();
    let (mut broken, mut linked) = (Vec::new(), BTreeSet::new());
    for page in all_pages() {
        let text = without_code_blocks(&page);
        for (whole, [path, anchor]) in link.captures_iter(&text).map(|it| it.extract()) {
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            match target.canonicalize() {
                _ if path.contains("://") => {}
                Ok(target) if anchor.is_empty() || anchors(&target).contains(&anchor.into()) => {
                    linked.extend(Some(target).filter(|_| !path.is_empty()));
                }
                _ => broken.push(format!("{}: {whole}", page.display())),
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    for page in &all_pages()[1..] {
        assert!(linked.contains(&page.canonicalize().unwrap()), "no link to {}", page.display());
    }
}

#[test]
fn every_guide_is_run() {
    for entry in Path::new(ROOT).join("docs/guides").read_dir().unwrap() {
        let page = format!("docs/guides/{}", entry.unwrap().file_name().display());
        assert!(RUN.contains(&page.as_str()), "add {page} to the list of pages");
    }
}
