//! JSON Lines whose bounds a protocol has already given, as in a bulk request. A bad line is kept.
//! Nothing is detected from the content, so no line can change how another is read.

use std::sync::Arc;

use logferry_record::{Origin, SettingError, StoredBatch, Timestamp};

use crate::budget::Budget;
use crate::clock::WallClock;
use crate::collector::Collector;
use crate::formats::containers::OpenLines;
use crate::formats::{Continuation, Syntax};
use crate::options::{ReadOptions, Settings};
use crate::report::Counts;

impl ReadOptions {
    /// Makes one record of each line that is not blank, within the limits of a request. `now` reads
    /// the wall clock.
    pub fn read_documents(
        &self,
        lines: &[u8],
        origin: Origin,
        now: impl Fn() -> Timestamp + Send + Sync + 'static,
    ) -> Result<(Vec<StoredBatch>, Counts), SettingError> {
        let settings = Settings::new(self, WallClock(Arc::new(now)), Some(Budget::default()))?;
        let mut collector = Collector::new(&settings, origin, Vec::new());
        let whole = Syntax::JsonLines.cut(&settings, lines, Continuation::Complete);
        Syntax::JsonLines.parse(lines, &whole, 1, &OpenLines::default(), &mut collector);
        collector.flush();
        if let Some(advice) = settings.exceeded_limit() {
            return Err(SettingError::new("body", advice.clone()));
        }
        Ok((collector.batches.into_iter().map(|(_, batch)| batch).collect(), collector.counts))
    }
}
