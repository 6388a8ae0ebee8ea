//! `job`: lists jobs, and changes them in the home. Running processes notice within a second or so.

use clap::Subcommand;
use logferry_home::{Home, HomeError, Job, Name};
use logferry_record::ShardId;
use logferry_spec::{Skipped, Spec, skip_gaps};
use serde::Serialize;
use serde_json::json;

use crate::error::CommandResult;
use crate::global::Global;
use crate::output::{print, table};

#[derive(Subcommand)]
pub enum Action {
    /// List the jobs in the home
    List,
    /// Pause a job. It keeps its place, and holds back expiry
    Stop { name: Name },
    /// Resume a stopped job
    Start { name: Name },
    /// Forget a job and its progress. What it has delivered stays
    Delete { name: Name },
    /// Ship windows that keep failing under the job's present settings, not their planned ones.
    /// If an earlier attempt did reach the old place, its rows are then in both
    Replan { name: Name },
    /// Go on without the expired or damaged records, or the lost Kafka offsets, that hold a job.
    /// They are never delivered
    Skip {
        name: Name,
        /// Only in this shard
        #[arg(long, value_name = "N")]
        shard: Option<u32>,
    },
}

#[derive(Serialize)]
struct Listed<'a> {
    job: &'a Name,
    id: String,
    kind: &'static str,
    from: String,
    to: Option<String>,
    stopped: bool,
    file: Option<&'a str>,
}

pub fn run(global: &Global, action: Action) -> CommandResult {
    let home = global.open_home()?;
    let (name, done) = match &action {
        Action::List => return list(global, &home),
        Action::Skip { name, shard } => return skip(global, &home, name, shard.map(ShardId)),
        Action::Stop { name } => {
            (name, home.edit_job(name, |job| job.stopped = true).map(|_| "stopped"))
        }
        Action::Start { name } => {
            (name, home.edit_job(name, |job| job.stopped = false).map(|_| "started"))
        }
        Action::Delete { name } => (name, home.delete_job(name).map(|()| "deleted")),
        Action::Replan { name } => {
            (name, home.edit_job(name, |job| job.replan_to = job.version()).map(|_| "replanned"))
        }
    };
    let done = done?;
    print(global, &json!({ "job": name, "action": done }), |_| format!("{done} job {name}"))
}

fn skip(global: &Global, home: &Home, name: &Name, shard: Option<ShardId>) -> CommandResult {
    let gaps = skip_gaps(home, name, shard)?;
    let shown = gaps.iter().map(|gap| match gap {
        Skipped::Partition(gap) => json!(gap),
        Skipped::Shard(gap) => json!({
            "shard": gap.shard,
            "begin_cursor": gap.begin.cursor,
            "end_cursor": gap.end.cursor,
            "records": gap.records(),
            "cause": gap.cause,
        }),
    });
    print(
        global,
        &json!({ "job": name, "action": "skipped", "gaps": Vec::from_iter(shown) }),
        |_| {
            if gaps.is_empty() {
                return format!(
                    "no expired or damaged records hold job {name}, so nothing was skipped"
                );
            }
            Vec::from_iter(gaps.iter().map(|gap| format!("job {name} skips {gap}"))).join("\n")
        },
    )
}

fn listed(job: &Job) -> Result<Listed<'_>, HomeError> {
    let spec = Spec::of(job)?;
    let ((from, to), file) = (spec.ends(), job.file.as_deref());
    Ok(Listed {
        job: &job.name,
        id: job.id.to_string(),
        kind: spec.kind(),
        from,
        to,
        stopped: job.stopped,
        file,
    })
}

fn list(global: &Global, home: &Home) -> CommandResult {
    let catalog = home.catalog();
    let jobs = catalog.jobs.values().map(|job| listed(job)).collect::<Result<Vec<_>, _>>()?;
    print(global, &jobs, |jobs| {
        let rows = jobs.iter().map(|job| {
            let state = if job.stopped { "stopped" } else { "enabled" };
            [
                job.job.to_string(),
                job.kind.into(),
                state.into(),
                job.from.clone(),
                job.to.clone().unwrap_or_default(),
            ]
        });
        table(["JOB", "KIND", "STATE", "FROM", "TO"], rows, &format!("no jobs in {home}"))
    })
}
