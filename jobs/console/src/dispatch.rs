//! The console's calls, by name.

use logferry_server::{Right, Scope};
use serde_json::json;

use crate::call::Call;
use crate::error::{ConsoleError, ConsoleResult};
use crate::{checks, dead_letters, forms, jobs, keys, logstores, search, tail};

pub(crate) fn dispatch(name: &str, call: &Call) -> ConsoleResult {
    match name {
        "session" => {
            Ok(json!({ "key": call.principal.key_id(), "isRoot": call.principal.is_root() }))
        }
        "overview" => Ok(json!({
            "now": call.home().now().to_string(),
            "jobs": jobs::list(call)?,
            "logstores": logstores::list(call)?,
            "may_create": call.principal.is_admin_anywhere(),
            "sees_all": call.principal.may_in(Right::Read, &Scope::Everything),
            "grants": call.principal.grants(),
            "home": call.principal.is_root().then(|| call.home().to_string()),
        })),
        "logstore" => logstores::show(call),
        "change-logstore" => logstores::change(call),
        "tail" => tail::tail(call),
        "search" => search::page(call),
        "search-counts" => search::counts(call),
        "record" => search::record(call),
        "job" => jobs::show(call),
        "change-job" => jobs::change(call),
        "tasks" => jobs::tasks(call),
        "objects" => jobs::objects(call),
        "logs" => jobs::logs(call),
        "dead-letters" => dead_letters::show(call),
        "replay" => dead_letters::replay(call),
        "choices" => forms::choices(call),
        "submit-logstore" => forms::submit_logstore(call),
        "submit-job" => forms::submit_job(call),
        "keys" => keys::list(call),
        "create-key" => keys::create(call),
        "revoke-key" => keys::revoke(call),
        "doctor" => checks::show_doctor(call),
        "start-doctor" => checks::start_doctor(call),
        "verify" => checks::show_verify(call),
        "start-verify" => checks::start_verify(call),
        _ => Err(ConsoleError::missing("the console has no such call; reload the page")),
    }
}
