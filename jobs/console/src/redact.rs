//! Redacts the operator's paths and bucket addresses from what keys other than root see of a job.

use logferry_server::VisibleJob;
use serde_json::Value;

use crate::call::Call;

/// `shown`, which is a job's status, tasks or log, as this caller may see it.
pub(crate) fn redact(call: &Call, seen: &VisibleJob, mut shown: Value) -> Value {
    if call.principal.is_root() {
        return shown;
    }
    edit_texts(&mut shown, &|text| call.jobs().redact_status(seen, text));
    if let Some(status) = shown.as_object_mut() {
        status.remove("processes");
        if seen.job.source.is_none() {
            status.insert(
                "from".to_owned(),
                (if seen.spec.reads_kafka() { "Kafka" } else { "files" }).into(),
            );
        }
    }
    shown
}

fn edit_texts(value: &mut Value, edit: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = edit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| edit_texts(item, edit)),
        Value::Object(table) => table.values_mut().for_each(|item| edit_texts(item, edit)),
        _ => {}
    }
}
