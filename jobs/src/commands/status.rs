//! `status`: every job in a line, or one job shard by shard.

use clap::Args;
use logferry_home::Name;
use logferry_status::status::{self, JobStatus, Lag};

use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::output::{counted, moment, print, size, span, table};
use crate::summary::{of_rules, remarks_on, remarks_on_input};

#[derive(Args)]
pub struct Arguments {
    /// One job, shown shard by shard
    job: Option<Name>,
    /// Exit with 1 if a job needs attention
    #[arg(long)]
    check: bool,
}

pub fn run(global: &Global, Arguments { job, check }: Arguments) -> CommandResult {
    let home = global.open_home()?;
    let jobs = match job {
        Some(name) => {
            let job = status::of_job(&home, &name)?;
            print(global, &job, in_full)?;
            vec![job]
        }
        None => {
            let jobs = status::of_all(&home)?;
            print(global, &jobs, |jobs| {
                let rows = jobs.iter().map(|job| {
                    [
                        job.job.to_string(),
                        job.kind.into(),
                        job.state.to_string(),
                        lag(job.lag),
                        why(job),
                    ]
                });
                table(["JOB", "KIND", "STATE", "LAG", "WHY"], rows, &format!("no jobs in {home}"))
            })?;
            for job in jobs.iter().filter(|_| !global.json) {
                job.warnings.iter().for_each(|it| tracing::warn!("job {}: {it}", job.job));
            }
            jobs
        }
    };
    let unhealthy = jobs.iter().filter(|job| job.needs_attention).map(|job| job.job.to_string());
    match Vec::from_iter(unhealthy).as_slice() {
        _ if !check => Ok(()),
        // A check that points at the wrong home would otherwise pass for ever.
        [] if home.catalog().logstores.is_empty() => {
            Err(CommandError::running(format!("{home} is empty; check --home")))
        }
        [] => Ok(()),
        [job] => Err(CommandError::running(format!("job {job} needs attention"))),
        several => {
            Err(CommandError::running(format!("jobs {} need attention", several.join(", "))))
        }
    }
}

fn lag(lag: Lag) -> String {
    match lag.records {
        0 if lag.bytes == 0 && lag.seconds == 0 => "none".to_owned(),
        // Kafka cannot be asked.
        0 if lag.bytes == 0 => format!("unknown, {}", span(lag.seconds)),
        // Kafka counts what is not read yet, and does not measure it.
        records if lag.bytes == 0 => {
            format!("{}, {}", counted(records, "record"), span(lag.seconds))
        }
        // The lines in a file are not counted until they are read.
        0 => format!("{}, {}", size(lag.bytes), span(lag.seconds)),
        records => {
            format!("{}, {}, {}", counted(records, "record"), size(lag.bytes), span(lag.seconds))
        }
    }
}

fn why(job: &JobStatus) -> String {
    format!("{}{}", job.reason, if job.holds_back_expiry { "; it holds back expiry" } else { "" })
}

fn in_full(job: &JobStatus) -> String {
    let (name, totals) = (job.job.to_string(), &job.totals);
    let mut lines = vec![
        format!("{} {name} is {}: {}", job.kind, job.state, why(job)),
        format!("from      {}", job.from),
    ];
    let others = job.problems.iter().filter(|problem| problem.message != job.reason);
    lines.extend(job.to.iter().map(|to| format!("to        {to}")));
    lines.extend(job.file.iter().map(|file| format!("file      {file}")));
    lines.extend(
        (!job.processes.is_empty()).then(|| format!("run by    {}", job.processes.join(", "))),
    );
    lines.extend(job.last_success.map(|time| {
        let objects = if job.kind == "ship" {
            format!(" in {}", counted(totals.objects, "object"))
        } else {
            String::new()
        };
        format!(
            "written   {}{objects}, the last at {}",
            counted(totals.records_out, "record"),
            moment(time)
        )
    }));
    lines.extend(of_rules(&totals.rules).map(|line| format!("hits      {line}")));
    lines.extend(others.map(|problem| format!("problem   {}", problem.message)));
    lines.extend(job.warnings.iter().map(|warning| format!("warning   {warning}")));
    let remarks =
        remarks_on(totals, &name).into_iter().chain(job.input.iter().flat_map(remarks_on_input));
    lines.extend(remarks.map(|remark| format!("note      {remark}")));
    lines.extend(
        job.last_error
            .iter()
            .filter(|error| !job.reason.contains(*error))
            .map(|error| format!("error     {error}")),
    );
    let rows = job.shards.iter().map(|shard| {
        let cursors = format!("{} of {}", shard.cursor, shard.end_cursor);
        [
            shard.shard.to_string(),
            shard.state.to_string(),
            cursors,
            lag(shard.lag),
            shard.reason.clone(),
        ]
    });
    format!(
        "{}\n\n{}",
        lines.join("\n"),
        table(["SHARD", "STATE", "CURSOR", "LAG", "WHY"], rows, "")
    )
    .trim_end()
    .to_owned()
}
