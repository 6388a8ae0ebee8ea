//! The console's calls, by name.

use serde_json::json;

use crate::call::Call;
use crate::error::{ConsoleError, ConsoleResult};
use crate::{dead_letters, forms, jobs, logstores};

pub(crate) fn dispatch(name: &str, call: &Call) -> ConsoleResult {
    match name {
        "session" => Ok(json!({ "key": call.principal.key_id() })),
        "overview" => Ok(json!({
            "now": call.home().now().to_string(),
            "jobs": jobs::list(call)?,
            "logstores": logstores::list(call)?,
            "may_create": call.principal.is_admin_anywhere(),
        })),
        "logstore" => logstores::show(call),
        "change-logstore" => logstores::change(call),
        "tail" => logstores::tail(call),
        "job" => jobs::show(call),
        "change-job" => jobs::change(call),
        "tasks" => jobs::tasks(call),
        "logs" => jobs::logs(call),
        "dead-letters" => dead_letters::show(call),
        "replay" => dead_letters::replay(call),
        "choices" => forms::choices(call),
        "submit-logstore" => forms::submit_logstore(call),
        "submit-job" => forms::submit_job(call),
        _ => Err(ConsoleError::missing("the console has no such call; reload the page")),
    }
}
