//! Searches by callers of the server: GetLogs, GetHistograms and the console.
//!
//! Every search needs the right to read, follows its logstore's index, and is limited in terms,
//! time and memory. Few run at once and few may wait, so searches cannot take the threads or the
//! cores that writes need.

use std::time::Duration;

use futures::FutureExt;
use logferry_home::{HomeError, Logstore};
use logferry_query::{Ends, Filter, Limits, Query, QueryErrorKind, Scan, Search};
use logferry_record::{ShardId, Timestamp};
use tokio::runtime::Handle;
use tokio::time::timeout;

use crate::access::{Principal, Right};
use crate::api::Api;
use crate::error::ApiError;
use crate::index::load_index;
use crate::permits::{KeyedPermit, KeyedSemaphore};

const TERMS_MAX: usize = 128;
/// One result, beside the batch that is being scanned.
const RESULT_BYTES_MAX: usize = 16 << 20;
/// Searches that run or wait. Each holds one of the handlers' threads.
const ADMITTED_MAX: usize = 64;
const ADMITTED_PER_KEY_MAX: usize = 32;
const WAIT_MAX: Duration = Duration::from_secs(10);

/// What a caller looks for.
#[derive(Clone, Debug, Default)]
pub struct SearchRequest {
    /// Which records match.
    pub query: Query,
    /// Only events from this time on.
    pub from: Option<Timestamp>,
    /// Only events before this time.
    pub to: Option<Timestamp>,
    /// Only this shard.
    pub shard: Option<ShardId>,
    /// Only what was written after an earlier search, which ended here.
    pub after: Ends,
}

impl SearchRequest {
    /// A search of the whole logstore.
    pub fn new(query: Query) -> Self {
        Self { query, ..Self::default() }
    }
}

/// Reads a caller's query. An error has Log Service's code, and the position of the mistake.
pub fn parse_query(text: &str) -> Result<Query, ApiError> {
    Query::parse(text).map_err(|error| match error.kind {
        QueryErrorKind::Sql => ApiError::parameter(error.to_string()),
        QueryErrorKind::Syntax | QueryErrorKind::TooLarge => invalid_query(error.to_string()),
    })
}

fn invalid_query(message: String) -> ApiError {
    ApiError::bad("InvalidQueryString", message)
}

/// The limits on searches at once.
pub(crate) struct SearchPermits {
    admitted: KeyedSemaphore,
    running: KeyedSemaphore,
}

impl SearchPermits {
    pub fn new(cores: usize) -> Self {
        let per_key = (cores / 2).clamp(2, ADMITTED_PER_KEY_MAX);
        Self {
            admitted: KeyedSemaphore::new(ADMITTED_MAX, ADMITTED_PER_KEY_MAX),
            running: KeyedSemaphore::new(per_key + 1, per_key),
        }
    }

    async fn acquire(&self, key_id: &str, wait: Duration) -> Result<[KeyedPermit; 2], ApiError> {
        let busy = || ApiError::busy("too many searches are running; ask again shortly");
        let admitted = self.admitted.acquire(key_id).now_or_never().ok_or_else(busy)?;
        let running = timeout(wait, self.running.acquire(key_id)).await.map_err(|_| busy())?;
        Ok([admitted, running])
    }
}

impl Api {
    /// Plans a search for `principal`, and gives it to `run` with its filter. This blocks.
    /// Everything that `run` asks of the scan shares one time limit.
    pub fn search<T>(
        &self,
        principal: &Principal,
        logstore: &Logstore,
        SearchRequest { query, from, to, shard, after }: SearchRequest,
        run: impl FnOnce(&Scan, &Filter) -> Result<T, HomeError>,
    ) -> Result<T, ApiError> {
        let (key_id, name, terms) = (principal.key_id(), &logstore.name, query.term_count());
        if !principal.may(Right::Read, name) {
            let message = format!("the key {key_id} lacks the right to read {name}");
            return Err(ApiError::forbidden(message));
        }
        if terms > TERMS_MAX {
            return Err(invalid_query(format!(
                "the query has {terms} terms, and the server takes {TERMS_MAX}; divide it, or use \
                 `logferry search`"
            )));
        }
        let _permits = Handle::current().block_on(self.searches.acquire(key_id, WAIT_MAX))?;
        let filter = Filter::with_index(&query, &load_index(&self.home, logstore)?);
        let limits =
            Limits { time: Some(self.settings.search_timeout), memory: Some(RESULT_BYTES_MAX) };
        let search = Search { from, to, shard, after, limits, ..Search::new(filter) };
        Ok(run(&search.plan(&self.home, logstore)?, &search.filter)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_searches_run_and_few_wait() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let permits = SearchPermits::new(2);
        let acquire = |key| runtime.block_on(permits.acquire(key, Duration::ZERO));
        let running = [acquire("busy").unwrap(), acquire("busy").unwrap()];
        assert_eq!(acquire("busy").err().unwrap().code, "ServerBusy");
        assert!(acquire("other").is_ok());

        let _context = runtime.enter();
        let wait = || Box::pin(permits.acquire("busy", Duration::from_secs(3600)));
        let mut waiting = Vec::from_iter((running.len()..ADMITTED_PER_KEY_MAX).map(|_| wait()));
        assert!(waiting.iter_mut().all(|search| search.as_mut().now_or_never().is_none()));
        assert!(wait().now_or_never().unwrap().is_err());
        drop(running);
        assert!(waiting.remove(0).now_or_never().unwrap().is_ok());
    }
}
