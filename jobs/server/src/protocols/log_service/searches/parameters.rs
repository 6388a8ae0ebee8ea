//! The parameters of a search. They come in the URL or in a JSON body, and clients send numbers and
//! booleans with or without quotes, and what is unset as empty or null.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use logferry_home::Logstore;
use logferry_record::{ShardId, Timestamp};
use serde_json::{Map, Value};

use crate::call::Call;
use crate::error::ApiError;
use crate::search::{SearchRequest, parse_query};

const INVALID_TIME: &str = "InvalidTimeRange";
/// Far past any record, yet less than the present in milliseconds.
const SECONDS_MAX: u64 = 99_999_999_999;

pub(super) struct Parameters(Map<String, Value>);

impl Parameters {
    pub fn in_url(call: &Call) -> Self {
        Self(call.query.pairs().map(|(key, value)| (key.to_owned(), value.into())).collect())
    }

    pub fn in_body(call: &Call) -> Result<Self, ApiError> {
        call.json("ParameterInvalid").map(Self)
    }

    fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        match self.0.get(name)? {
            Value::Null => None,
            Value::String(text) => (!text.is_empty()).then(|| text.into()),
            other => Some(other.to_string().into()),
        }
    }

    pub fn number(
        &self,
        name: &str,
        allowed: RangeInclusive<u64>,
        code: &'static str,
    ) -> Result<Option<u64>, ApiError> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let number = text.parse().ok().filter(|number| allowed.contains(number));
        number.map(Some).ok_or_else(|| {
            let (least, most) = allowed.into_inner();
            ApiError::bad(code, format!("{name} must be a whole number from {least} to {most}"))
        })
    }

    pub fn is_reversed(&self) -> Result<bool, ApiError> {
        let text = self.text("reverse").map(|text| text.to_ascii_lowercase());
        text.map_or(Ok(false), |text| text.parse())
            .map_err(|_| ApiError::bad("InvalidReverse", "reverse must be true or false"))
    }

    fn time(&self, name: &str) -> Result<Timestamp, ApiError> {
        let seconds = self.number(name, 0..=SECONDS_MAX, INVALID_TIME).ok().flatten();
        let seconds = seconds.ok_or_else(|| {
            ApiError::bad(INVALID_TIME, format!("give `{name}` in whole Unix seconds"))
        })?;
        let nanos = self.number(&format!("{name}Ns"), 0..=999_999_999, INVALID_TIME)?;
        let time = Timestamp::from_parts(seconds as i64, nanos.unwrap_or(0) as u32);
        Ok(time.unwrap_or(Timestamp::MAX))
    }

    /// The event times to search: the first, and the one after the last.
    pub fn times(&self) -> Result<(Timestamp, Timestamp), ApiError> {
        let (from, to) = (self.time("from")?, self.time("to")?);
        if from >= to {
            let message = "`from` must be before `to`, which is not included";
            return Err(ApiError::bad(INVALID_TIME, message));
        }
        Ok((from, to))
    }

    pub fn request(&self, logstore: &Logstore) -> Result<SearchRequest, ApiError> {
        let (from, to) = self.times()?;
        let mut query = parse_query(&self.text("query").unwrap_or_default())?;
        if let Some(topic) = self.text("topic") {
            query = query.with_topic(&topic);
        }
        let shard = self.number("shard", 0..=u32::MAX.into(), "ParameterInvalid")?;
        let shard = shard.map(|id| ShardId(id as u32));
        if let Some(Err(error)) = shard.map(|id| logstore.shard(id)) {
            return Err(ApiError::bad("ShardNotExist", error.to_string()));
        }
        Ok(SearchRequest { from: Some(from), to: Some(to), shard, ..SearchRequest::new(query) })
    }
}
