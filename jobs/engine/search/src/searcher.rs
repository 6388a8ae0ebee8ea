//! The three things that a search gives: counts, all its matches, or the newest of them.

use std::io::{self, Write};
use std::sync::Arc;

use logferry_home::{Home, HomeError, Logstore};
use logferry_query::{
    Counter, FirstPlaces, Group, Grouping, Merger, Order, Place, Scan, Search, Span,
};
use logferry_record::Batch;
use timely::ExchangeData;

use crate::dataflow::scan_in_order;

/// About what a worker holds when every record of its spans is printed.
const PRINTING_WORKER_BYTES: usize = 32 << 20;
/// Lines that wait for their turn take one part in this many of the memory.
const WAITING_LINES_SHARE: usize = 8;
/// The newest matches are first looked for in one part in so many of a long history.
const LAST_WRITTEN_PARTS: [u64; 3] = [4096, 256, 16];

/// Why a search failed.
#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    /// The logstore could not be read.
    #[error(transparent)]
    Home(#[from] HomeError),
    /// The output could not be written.
    #[error(transparent)]
    Output(io::Error),
    /// A count has more groups than fit in its memory.
    #[error("the count has too many groups for its memory")]
    TooManyGroups,
    /// Matches that were out of order did not fit in the temporary directory.
    #[error("cannot sort the matches in a temporary file: {0}; set TMPDIR to a place with room")]
    Spill(io::Error),
    /// The system gave no more threads.
    #[error("cannot start the workers: {0}")]
    Start(String),
}

/// What a search may use.
#[derive(Clone, Copy, Debug)]
pub struct Searcher {
    /// The number of threads.
    pub workers: usize,
    /// The bytes for a count's groups, or for lines on their way out.
    pub memory: usize,
}

impl Searcher {
    /// What `each` makes of `spans`, in their order.
    fn scan<T, Each>(
        self,
        scan: &Arc<Scan>,
        spans: &[Arc<Span>],
        each: Each,
    ) -> Result<impl Iterator<Item = Result<T, HomeError>> + use<T, Each>, SearchError>
    where
        T: ExchangeData + Clone,
        Each: Fn(&Scan, &Span) -> Result<T, HomeError> + Send + Sync + 'static,
    {
        let (scan, spans) = (scan.clone(), spans.to_vec());
        scan_in_order(self.workers, spans.len(), move |rank| each(&scan, &spans[rank]))
            .map_err(SearchError::Start)
    }

    /// Counts the matches. Spans are added up in one order, so sums come out the same each time.
    pub fn count(self, scan: &Arc<Scan>, grouping: &Grouping) -> Result<Vec<Group>, SearchError> {
        let (shared, mut total) = (grouping.clone(), Counter::default());
        let count = move |scan: &Scan, span: &Span| {
            let mut counter = Counter::default();
            scan.count_span(span, &shared, &mut counter).map(|()| counter)
        };
        for counter in self.scan(scan, &scan.spans(Order::OldestFirst), count)? {
            total.merge(counter?);
            if total.bytes() > self.memory {
                return Err(SearchError::TooManyGroups);
            }
        }
        Ok(total.finish(grouping))
    }

    /// The places of the newest `limit` matches, newest first. Older spans are not read.
    pub fn newest(self, scan: &Arc<Scan>, limit: usize) -> Result<Vec<Place>, SearchError> {
        const ORDER: Order = Order::NewestFirst;
        let (spans, mut first) = (scan.spans(ORDER), FirstPlaces::new(ORDER, limit));
        for (rank, places) in self.scan(scan, &spans, Scan::places)?.enumerate() {
            first.offer(places?);
            if spans.get(rank + 1).is_some_and(|next| first.is_complete_before(next.start(ORDER))) {
                break;
            }
        }
        Ok(first.finish())
    }

    /// A search with the same newest `limit` matches, whose plan may leave out most of a long
    /// history: if the last writes have that many, nothing older than they are can be among them.
    pub fn narrow(
        self,
        search: &Search,
        home: &Home,
        logstore: &Logstore,
        limit: usize,
    ) -> Result<Search, SearchError> {
        // A plan that has a start already skips what came before it.
        for parts in LAST_WRITTEN_PARTS.into_iter().filter(|_| search.from.is_none()) {
            let Some(part) = search.of_last_written(home, logstore, parts)? else { continue };
            let places = self.newest(&Arc::new(part.plan(home, logstore)?), limit)?;
            if places.len() == limit {
                return Ok(Search { from: places.last().map(|it| it.time), ..search.clone() });
            }
        }
        Ok(search.clone())
    }

    /// Writes the matches, oldest first, and counts them. `only` is all of them, or else a result
    /// of [`Self::newest`]. `render` makes one line of each record in a batch.
    pub fn print(
        self,
        scan: &Arc<Scan>,
        only: Option<&[Place]>,
        render: impl Fn(&Batch, &mut Vec<u8>) + Send + Sync + 'static,
        out: &mut dyn Write,
    ) -> Result<u64, SearchError> {
        const ORDER: Order = Order::OldestFirst;
        let spans = only.map_or_else(|| scan.spans(ORDER), |places| scan.spans_with(places, ORDER));
        if spans.is_empty() {
            return Ok(0);
        }
        let oldest = only.and_then(|places| places.last().copied());
        let workers = self.workers.min(self.memory / PRINTING_WORKER_BYTES);
        let run = move |scan: &Scan, span: &Span| scan.run(span, oldest, &render);
        let (mut merger, mut lines) = (Merger::new(self.memory / WAITING_LINES_SHARE), 0);
        for (rank, run) in (Self { workers, ..self }).scan(scan, &spans, run)?.enumerate() {
            merger.add(run?).map_err(SearchError::Spill)?;
            let (next_start, before) = (spans.get(rank + 1).map(|next| next.start(ORDER)), lines);
            while let Some(line) = merger.pop_before(next_start).map_err(SearchError::Spill)? {
                out.write_all(line).map_err(SearchError::Output)?;
                lines += 1;
            }
            if lines > before {
                out.flush().map_err(SearchError::Output)?;
            }
        }
        Ok(lines)
    }
}

#[cfg(test)]
mod tests {
    use logferry_home::TargetShard;
    use logferry_query::Filter;
    use logferry_record::{BatchBuilder, Origin, Timestamp, Value};

    use super::*;

    #[test]
    fn narrowing_skips_history_and_keeps_the_newest_matches() {
        let directory = tempfile::tempdir().unwrap();
        let home = Home::open(directory.path().to_str().unwrap()).unwrap();
        let logstore = Logstore::new("logs".parse().unwrap(), 1, None, home.now()).unwrap();
        let logstore = home.create_logstore(logstore).unwrap();
        let target = TargetShard::at(&logstore, &logstore.shards[0], None);
        // The newest event of all is written well before the end, and the last write is late.
        for second in (1..=200).chain([1000]).chain(201..260).chain([0]) {
            let (mut builder, text) = (BatchBuilder::default(), second.to_string());
            let time = Timestamp::from_parts(second, 0);
            builder.push(time, &Origin::default(), [("n", Value::text(&text))]);
            home.append(&target, vec![builder.finish().unwrap()].into(), None, None).unwrap();
        }
        let searcher = Searcher { workers: 2, memory: 1 << 20 };
        let newest = |query: &str| {
            let search = Search::new(Filter::new(&query.parse().unwrap()));
            let narrowed = searcher.narrow(&search, &home, &logstore, 3).unwrap();
            let scan = Arc::new(narrowed.plan(&home, &logstore).unwrap());
            let seconds =
                searcher.newest(&scan, 3).unwrap().into_iter().map(|it| it.time.seconds());
            (Vec::from_iter(seconds), scan.record_count())
        };
        assert_eq!(newest("*"), (vec![1000, 259, 258], 4));
        assert_eq!(newest("n < 100"), (vec![99, 98, 97], 261));
    }
}
