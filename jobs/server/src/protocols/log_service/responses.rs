//! The responses that Log Service's calls have in common.

use axum::Json;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::call::Call;
use crate::error::{ApiError, ApiResult};

const PAGE_MAX: usize = 500;

/// Clients want exactly 200, and no content type on an empty body.
pub(super) fn done() -> ApiResult {
    Ok(().into_response())
}

pub(super) fn reply(body: impl Into<Value>) -> ApiResult {
    Ok(Json(body.into()).into_response())
}

pub(super) fn not_supported(what: &str) -> ApiError {
    ApiError::bad("NotSupported", format!("logferry does not have {what}"))
}

impl Call {
    /// The part of `all` that `offset` and `size` ask for, shown under `key`.
    pub(super) fn page<T>(
        &self,
        key: &str,
        default_size: usize,
        all: Vec<T>,
        show: impl FnMut(T) -> Result<Value, ApiError>,
    ) -> ApiResult {
        let (offset, total) = (self.query.number("offset")?.unwrap_or(0), all.len());
        let size = self.query.number("size")?.filter(|&size| size > 0).unwrap_or(default_size);
        let page = all.into_iter().skip(offset).take(size.min(PAGE_MAX)).map(show);
        let page = page.collect::<Result<Vec<_>, _>>()?;
        reply(json!({ "count": page.len(), "total": total, key: page }))
    }
}
