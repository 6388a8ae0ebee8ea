//! `GET /metrics`, in Prometheus's text format. What it says of jobs and logstores comes from the
//! home, so it covers work that other processes do, and survives a restart.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use logferry_home::{Home, HomeError, Logstore, Name, ShardTail};
use logferry_record::{Rule, RuleCount};
use logferry_status::status::{self, JobStatus, State};

use crate::access::{Right, Scope};
use crate::call::Call;
use crate::error::ApiResult;
use crate::faults::Faults;
use crate::fresh::lock;

/// How long one survey of the home answers for.
const SURVEY_LIFE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Metrics {
    requests: Mutex<BTreeMap<u16, u64>>,
    writes: Mutex<BTreeMap<Name, Writes>>,
    survey: Mutex<Option<(Instant, String)>>,
}

/// What this server has been sent for one logstore.
#[derive(Clone, Default)]
struct Writes {
    records: u64,
    raw_bytes: u64,
    repaired: u64,
    rejected: u64,
}

type WriteMetric = (&'static str, &'static str, fn(&Writes) -> u64);

const WRITE_METRICS: [WriteMetric; 4] = [
    ("http_records_total", "Records that this server has acknowledged.", |it| it.records),
    ("http_bytes_total", "Raw bytes that this server has acknowledged.", |it| it.raw_bytes),
    ("http_repaired_records_total", "Bad records that were stored with a change.", |it| {
        it.repaired
    }),
    ("http_rejected_records_total", "Bad records that were left out of a request.", |it| {
        it.rejected
    }),
];

impl Metrics {
    pub fn count_request(&self, status: StatusCode) {
        *lock(&self.requests).entry(status.as_u16()).or_default() += 1;
    }

    pub fn count_write(&self, logstore: &Name, records: u64, raw_bytes: u64) {
        let mut writes = lock(&self.writes);
        let sums = writes.entry(logstore.clone()).or_default();
        sums.records += records;
        sums.raw_bytes += raw_bytes;
    }

    pub fn count_faults(&self, logstore: &Name, faults: Faults) {
        let mut writes = lock(&self.writes);
        let sums = writes.entry(logstore.clone()).or_default();
        sums.repaired += faults.repaired;
        sums.rejected += faults.rejected;
    }
}

pub(crate) fn show(call: &Call) -> ApiResult {
    call.require_in(Right::Read, &Scope::Everything)?;
    let (metrics, clock) = (call.api.state::<Metrics>(), call.home().clock());
    let mut page = Page(match &mut *lock(&metrics.survey) {
        Some((taken, text)) if clock.elapsed(*taken) < SURVEY_LIFE => text.clone(),
        stale => {
            let text = survey(call.home())?;
            stale.insert((clock.instant(), text)).1.clone()
        }
    });
    let catalog = call.home().catalog();
    lock(&metrics.writes).retain(|name, _| catalog.logstores.contains_key(name));
    let (requests, writes) = (lock(&metrics.requests).clone(), lock(&metrics.writes).clone());
    let by_status = requests.iter().map(|(status, count)| (label("status", status), count));
    page.add("http_requests_total", "Requests that this server has answered.", by_status);
    for (name, help, value) in WRITE_METRICS {
        page.add(name, help, writes.iter().map(|(it, sums)| (label("logstore", it), value(sums))));
    }
    let held = [(String::new(), call.api.budget.held())];
    page.add("http_in_flight_bytes", "Bytes of requests and replies in memory.", held);
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.0).into_response())
}

type JobMetric = (&'static str, &'static str, fn(&JobStatus) -> Option<u64>);

const JOB_METRICS: [JobMetric; 20] = [
    ("lag_seconds", "Age of the oldest record that is not finished.", |job| Some(job.lag.seconds)),
    ("lag_bytes", "Raw bytes that are not finished.", |job| Some(job.lag.bytes)),
    ("lag_records", "Records that are not finished.", |job| Some(job.lag.records)),
    ("records_in_total", "Records read.", |job| Some(job.totals.records_in)),
    ("records_out_total", "Records delivered.", |job| Some(job.totals.records_out)),
    ("bytes_in_total", "Raw bytes read.", |job| Some(job.totals.bytes_in)),
    ("bytes_out_total", "Bytes delivered.", |job| Some(job.totals.bytes_out)),
    ("objects_total", "Objects written.", |job| Some(job.totals.objects)),
    ("failures_total", "Failed attempts.", |job| Some(job.totals.failures)),
    ("misfits_total", "Values that did not fit their column.", |job| {
        Some(job.totals.misfits.values().sum())
    }),
    ("dead_letters_total", "Records set aside.", |job| Some(job.totals.dead_letters)),
    ("dead_letters_waiting", "Dead letters that have not been replayed.", |job| {
        job.dead_letters_waiting
    }),
    ("unparsed_total", "Lines that did not parse.", |job| job.input.map(|input| input.unparsed)),
    ("skipped_total", "Records that were skipped.", |job| Some(job.totals.skipped)),
    ("filtered_total", "Records that `where` left out.", |job| Some(job.totals.filtered)),
    ("needs_attention", "1 while it has any problem.", |job| Some(job.needs_attention.into())),
    ("failing", "1 while it cannot make progress.", |job| {
        Some((job.state == State::Failing).into())
    }),
    ("stopped", "1 while it is stopped.", |job| Some((job.state == State::Stopped).into())),
    ("processes", "Processes that run it.", |job| Some(job.processes.len() as u64)),
    ("last_success_timestamp_seconds", "When a task was last finished.", |job| {
        job.last_success.map(|time| time.seconds() as u64)
    }),
];

type RuleMetric = (&'static str, &'static str, fn(&RuleCount) -> u64);

const RULE_METRICS: [RuleMetric; 3] = [
    ("records_total", "Records that a rule of mask or fields was applied to.", |it| it.records),
    ("hits_total", "Its matches, or the fields that had its name.", |it| it.hits),
    ("near_misses_total", "Fields that it missed by letter case or spaces.", |it| it.near_misses),
];

#[derive(Default)]
struct LogstoreSums {
    label: String,
    records: u64,
    raw_bytes: u64,
    stored_bytes: u64,
    max_size: Option<u64>,
    ahead: Duration,
    unreadable_shards: u64,
}

impl LogstoreSums {
    fn of(home: &Home, logstore: &Logstore) -> Result<Self, HomeError> {
        let (label, now) = (label("logstore", &logstore.name), home.now());
        let mut sums = Self { label, max_size: logstore.max_size, ..Self::default() };
        for info in &logstore.shards {
            // One damaged shard must not hide everything else.
            let Ok(ShardTail { end, time, .. }) = home.shard(logstore, info.id)?.tail() else {
                sums.unreadable_shards += 1;
                continue;
            };
            sums.records += end.records;
            sums.raw_bytes += end.raw_bytes;
            sums.stored_bytes += end.stored_bytes.saturating_sub(info.floor.stored_bytes);
            if logstore.clock_of(info.id).is_ahead(time, now) {
                sums.ahead = sums.ahead.max(time.since(now));
            }
        }
        Ok(sums)
    }
}

type LogstoreMetric = (&'static str, &'static str, fn(&LogstoreSums) -> Option<u64>);

const LOGSTORE_METRICS: [LogstoreMetric; 6] = [
    ("records_total", "Records ever stored.", |it| Some(it.records)),
    ("bytes_total", "Raw bytes ever stored.", |it| Some(it.raw_bytes)),
    ("stored_bytes", "Space that unexpired records take in the home.", |it| Some(it.stored_bytes)),
    ("max_size_bytes", "The stored bytes at which it refuses records.", |it| it.max_size),
    ("time_ahead_seconds", "How far its receive time is in the future.", |it| {
        Some(it.ahead.as_secs())
    }),
    ("unreadable_shards", "Shards whose end cannot be read.", |it| Some(it.unreadable_shards)),
];

fn survey(home: &Home) -> Result<String, HomeError> {
    let (mut page, jobs) = (Page::default(), status::of_all(home)?);
    // Prometheus keeps the label `job` for itself.
    let labels =
        |job: &JobStatus| format!("{},{}", label("name", &job.job), label("kind", job.kind));
    for (name, help, value) in JOB_METRICS {
        page.add(
            &format!("job_{name}"),
            help,
            jobs.iter().filter_map(|job| Some((labels(job), value(job)?))),
        );
    }

    let problems = jobs.iter().flat_map(|job| {
        job.problems
            .iter()
            .map(|it| (format!("{},{}", labels(job), label("problem", it.kind.label())), 1))
    });
    page.add("job_problem", "1 for each problem that a job has.", problems);

    for (name, help, value) in RULE_METRICS {
        let counts = jobs.iter().flat_map(|job| job.totals.rules.0.iter().map(move |it| (job, it)));
        let samples = counts.map(|(job, count)| {
            let Rule { step, name, field } = &count.rule;
            let field = field.as_deref().unwrap_or_default();
            let own =
                [labels(job), label("step", step), label("rule", name), label("field", field)];
            (own.join(","), value(count))
        });
        page.add(&format!("job_rule_{name}"), help, samples);
    }

    let catalog = home.catalog();
    let logstores = catalog.logstores.values().map(|it| LogstoreSums::of(home, it));
    let logstores = logstores.collect::<Result<Vec<_>, _>>()?;
    for (name, help, value) in LOGSTORE_METRICS {
        let samples = logstores.iter().filter_map(|it| Some((it.label.clone(), value(it)?)));
        page.add(&format!("logstore_{name}"), help, samples);
    }

    let is_full = matches!(home.check_free_space(), Err(HomeError::Full(_)));
    page.add(
        "home_full",
        "1 while the disk has too little room for new records.",
        [(String::new(), u8::from(is_full))],
    );
    let disk =
        home.store().scratch().ancestors().find_map(|it| nix::sys::statvfs::statvfs(it).ok());
    let free =
        disk.map(|disk| u128::from(disk.blocks_available()) * u128::from(disk.fragment_size()));
    page.add(
        "disk_free_bytes",
        "Space left on the home's local disk.",
        free.map(|it| (String::new(), it)),
    );
    Ok(page.0)
}

fn label(name: &str, value: impl Display) -> String {
    let value = value.to_string().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!("{name}=\"{value}\"")
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn add(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, impl Display)>,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP logferry_{name} {help}\n# TYPE logferry_{name} {kind}\n");
        for (labels, value) in samples {
            let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
            self.0 += &format!("logferry_{name}{labels} {value}\n");
        }
    }
}
