//! Reading a request's headers and query parameters.

use std::str::FromStr;

use axum::http::{HeaderMap, Uri};

use crate::error::ApiError;
use crate::limits::PARAMETERS_MAX;

/// A header's value, unless it is empty or not text.
pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok().map(str::trim).filter(|it| !it.is_empty())
}

/// The body's media type, in lower case and without parameters.
pub(crate) fn media_type(headers: &HeaderMap) -> String {
    let whole = header(headers, "content-type").unwrap_or_default();
    whole.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// A request's parameters, decoded.
pub(crate) struct Query(Vec<(String, String)>);

impl Query {
    pub fn of(uri: &Uri) -> Result<Self, ApiError> {
        let pairs = form_urlencoded::parse(uri.query().unwrap_or("").as_bytes());
        if pairs.count() > PARAMETERS_MAX {
            return Err(ApiError::parameter(format!(
                "the query has over {PARAMETERS_MAX} parameters"
            )));
        }
        Ok(Self(pairs.into_owned().collect()))
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Clients send what is unset as empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.pairs().find(|&(key, value)| key == name && !value.is_empty()).map(|(_, value)| value)
    }

    pub fn required(&self, name: &str) -> Result<&str, ApiError> {
        self.get(name)
            .ok_or_else(|| ApiError::parameter(format!("the parameter {name} is missing")))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, ApiError> {
        let to_error =
            |text| ApiError::parameter(format!("{name} cannot be {text:?}; give a whole number"));
        self.get(name).map(|text| text.parse().map_err(|_| to_error(text))).transpose()
    }
}
