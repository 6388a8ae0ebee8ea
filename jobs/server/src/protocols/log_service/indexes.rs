//! The index calls. A client reads back what it wrote, including members that mean nothing here.

use logferry_home::Logstore;
use serde_json::Value;

use super::responses::{done, not_supported, reply};
use crate::access::Right;
use crate::call::Call;
use crate::error::{ApiError, ApiResult};
use crate::index::{self, Definition, StoredIndex};

const INVALID: &str = "IndexInfoInvalid";
/// Every search reads the index.
const INDEX_BYTES_MAX: usize = 256 << 10;

fn requested(call: &Call) -> Result<Definition, ApiError> {
    if call.body.len() > INDEX_BYTES_MAX {
        let message = "an index has at most 256 KiB; fields can be searched without being listed";
        return Err(ApiError::bad(INVALID, message));
    }
    let mut definition: Definition = call.json(INVALID)?;
    index::settings_of(&definition).map_err(|error| ApiError::bad(INVALID, error))?;
    let line = definition.get("line").unwrap_or(&Value::Null);
    if ["include_keys", "exclude_keys"].iter().any(|list| line[list].get(0).is_some()) {
        return Err(not_supported(
            "include_keys or exclude_keys; leave them out, and name the field in a query",
        ));
    }
    definition.insert("lastModifyTime".to_owned(), call.home().now().seconds().into());
    Ok(definition)
}

fn missing(logstore: &Logstore) -> ApiError {
    let message = format!("logstore {} has no index, and is searched without one", logstore.name);
    ApiError::missing("IndexConfigNotExist", message)
}

/// Stores `new`, unless `refusal` has an error for the logstore with or without an index.
fn replace(
    call: &Call,
    logstore: &Logstore,
    new: Option<Definition>,
    refusal: impl Fn(bool) -> Option<ApiError>,
) -> ApiResult {
    let mut ledger = index::ledger(call.home(), logstore);
    ledger.update(|old| {
        refusal(old.definition.is_some())
            .map_or(Ok(Some(StoredIndex { definition: new.clone() })), Err)
    })?;
    ledger.trim(ledger.next())?;
    done()
}

pub(super) fn create(call: &Call) -> ApiResult {
    let logstore = call.logstore(Right::Admin)?;
    replace(call, &logstore, Some(requested(call)?), |exists| {
        exists.then(|| ApiError::bad("IndexAlreadyExist", "there is an index already; update it"))
    })
}

pub(super) fn update(call: &Call) -> ApiResult {
    let logstore = call.logstore(Right::Admin)?;
    replace(call, &logstore, Some(requested(call)?), |exists| {
        (!exists).then(|| ApiError::parameter("there is no index to update; create it"))
    })
}

pub(super) fn delete(call: &Call) -> ApiResult {
    let logstore = call.logstore(Right::Admin)?;
    replace(call, &logstore, None, |exists| (!exists).then(|| missing(&logstore)))
}

pub(super) fn show(call: &Call) -> ApiResult {
    let logstore = call.logstore(Right::Read)?;
    let definition = index::ledger(call.home(), &logstore).refresh()?.definition.clone();
    reply(definition.ok_or_else(|| missing(&logstore))?)
}
