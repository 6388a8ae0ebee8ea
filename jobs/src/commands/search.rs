//! `search`: prints or counts the records that match a query, and says why if there are none.

mod counts;

use std::io::{self, BufWriter};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use logferry_encode::{JsonOptions, write_json_lines};
use logferry_home::{Home, Logstore, Name};
use logferry_query::{Ends, Field, Filter, Query, Scan, Search};
use logferry_record::{ShardId, Timestamp};
use logferry_search::{SearchError, Searcher};
use logferry_spec::{parse_duration, parse_moment};

use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::output::{count, counted};
use crate::workers::{cores, exit_on_panic, parse_memory};

const LIMIT_DEFAULT: usize = 100;
const OUTPUT_BUFFER_BYTES: usize = 64 << 10;

const EXAMPLES: &str = "\
Queries:
  timeout                       that word, in any field and any case
  path:checkout and not bot     a word in one field; also or, and parentheses
  'status >= 500'               a number; quote it, or the shell takes the >
  'user = \"Ann Lee\"'            exactly this value
  'msg:#\"connection reset\"'     a phrase
  'host:web-*'                  a word that begins so";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The logstore
    name: Name,
    /// What to look for [default: every record]
    query: Vec<String>,
    /// Only events in the last so long, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "from")]
    since: Option<Duration>,
    /// Only events from this time on
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    from: Option<Timestamp>,
    /// Only events before this time
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    to: Option<Timestamp>,
    /// Only this shard
    #[arg(long, value_name = "N")]
    shard: Option<u32>,
    /// Only the newest so many matches [default: 100], or each period's largest counts; 0 is all
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Go on printing matches as they arrive
    #[arg(short, long, conflicts_with = "count")]
    follow: bool,
    /// Also print tags, as __tag__:NAME
    #[arg(long, conflicts_with = "count")]
    tags: bool,
    /// Also print the time's nanoseconds, as __time_ns_part__
    #[arg(long, conflicts_with = "count")]
    nanos: bool,
    #[command(flatten)]
    counting: counts::Counting,
    /// Worker threads [default: the cores]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    workers: Option<u16>,
    /// The memory for a count's groups, or for sorting matches
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = parse_memory)]
    memory: usize,
}

impl From<SearchError> for CommandError {
    fn from(error: SearchError) -> Self {
        match error {
            SearchError::Home(error) => error.into(),
            SearchError::Output(error) => error.into(),
            SearchError::TooManyGroups => Self::running(format!(
                "{error}; narrow the search, count by fewer fields or periods, or raise --memory"
            )),
            SearchError::Spill(_) | SearchError::Start(_) => Self::running(error),
        }
    }
}

/// One search of one logstore.
struct Session {
    home: Home,
    logstore: Arc<Logstore>,
    search: Search,
    searcher: Searcher,
    /// Those that the query and the flags name.
    fields: Vec<Field>,
}

pub fn run(global: &Global, arguments: Arguments) -> CommandResult {
    let query = Query::parse(&arguments.query.join(" ")).map_err(CommandError::usage)?;
    let grouping = arguments.counting.grouping(global)?;
    let home = global.open_home()?;
    let (from, to) =
        (arguments.since.map(|since| home.now() - since).or(arguments.from), arguments.to);
    if let Some((from, to)) = from.zip(to).filter(|(from, to)| from >= to) {
        return Err(CommandError::usage(format!("--to must be after {from}, but is {to}")));
    }
    let logstore = home.catalog().logstore(&arguments.name)?.clone();
    let filter = Filter::with_index(&query, &logferry_server::load_index(&home, &logstore)?);
    let shard = arguments.shard.map(ShardId);
    let mut fields = query.fields();
    fields.extend(grouping.iter().flat_map(|grouping| grouping.fields().cloned()));
    let workers = arguments.workers.map_or_else(cores, usize::from);
    let session = Session {
        home,
        logstore,
        search: Search { from, to, shard, ..Search::new(filter) },
        searcher: Searcher { workers, memory: arguments.memory },
        fields,
    };
    exit_on_panic();
    let Some(grouping) = grouping else { return session.print(&arguments) };
    let scan = session.plan(&session.search)?;
    let groups = session.searcher.count(&scan, &grouping)?;
    session.explain(&scan);
    counts::print_groups(global, &grouping, groups, arguments.limit.filter(|&limit| limit > 0))
}

impl Session {
    fn plan(&self, search: &Search) -> Result<Arc<Scan>, CommandError> {
        let mut scan = search.plan(&self.home, &self.logstore)?;
        scan.expect_fields(self.fields.iter().cloned());
        if let lost @ 1.. = scan.progress().lost {
            let lost = counted(lost, "record");
            tracing::warn!("left out {lost} lost to damage; `logferry doctor` lists them");
        }
        Ok(Arc::new(scan))
    }

    /// Says what may have made the result emptier than was expected.
    fn explain(&self, scan: &Scan) {
        let (name, Search { from, to, .. }) = (&self.logstore.name, &self.search);
        if scan.progress().records > 0 {
            for field in scan.missing_fields() {
                tracing::warn!(
                    "no searched record has a field {:?}; names must match in case, and a term \
                     with a colon needs double quotes",
                    field.name()
                );
            }
        } else if from.or(*to).is_some() {
            tracing::info!("logstore {name} has no records with an event time in that range");
        }
    }

    fn print(mut self, arguments: &Arguments) -> CommandResult {
        let options =
            JsonOptions { tags: arguments.tags, nanos: arguments.nanos, ..JsonOptions::default() };
        let (searcher, options) = (self.searcher, Arc::new(options));
        let mut out = BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, io::stdout().lock());
        let mut print = |scan: &Arc<Scan>, only: Option<&[_]>| {
            let options = options.clone();
            searcher.print(scan, only, move |it, to| write_json_lines(it, &options, to), &mut out)
        };
        let (limit, mut began) = (arguments.limit.unwrap_or(LIMIT_DEFAULT), self.home.now());
        let (scan, newest) = if limit == 0 {
            (self.plan(&self.search)?, None)
        } else {
            let scan =
                self.plan(&searcher.narrow(&self.search, &self.home, &self.logstore, limit)?)?;
            let newest = searcher.newest(&scan, limit)?;
            (scan, Some(newest))
        };
        let printed = print(&scan, newest.as_deref())?;
        self.explain(&scan);
        if printed == 0 && scan.progress().records > 0 {
            tracing::info!("no match in {}", counted(scan.progress().records, "record"));
        } else if printed > 0 && printed == limit as u64 && arguments.limit.is_none() {
            tracing::info!("these are the newest {}; --limit shows more", count(printed));
        }
        self.search.after = scan.ends();
        drop(scan);
        while arguments.follow && arguments.to.is_none_or(|to| began < to) {
            std::thread::sleep(self.home.store().idle_poll());
            began = self.home.now();
            self.logstore = self.home.refresh()?.logstore_by_id(self.logstore.id)?.clone();
            warn_of_expiry(&self.logstore, &self.search.after);
            let scan = self.plan(&self.search)?;
            print(&scan, None)?;
            self.search.after = scan.ends();
        }
        Ok(())
    }
}

fn warn_of_expiry(logstore: &Logstore, seen: &Ends) {
    for info in &logstore.shards {
        if seen.get(&info.id).is_some_and(|&seen| seen < info.floor.cursor) {
            tracing::warn!(shard = %info.id, "records expired before they could be searched");
        }
    }
}
