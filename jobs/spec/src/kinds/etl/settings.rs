//! The settings of `[[etl]]`, and the checks between them.

use logferry_invoke::Stage;
use logferry_record::SettingError;

use super::definition::{EtlSpec, OnFailure};
use super::function;
use crate::filters;
use crate::reader::{Read, Table};
use crate::settings::{Context, Visitor};
use crate::values::{
    DAY, MILLISECOND, check_time_range, choice, duration, integer, name, size, start_at, text, time,
};

pub(super) fn settings(spec: &mut EtlSpec, visitor: &mut Visitor<'_>) -> Read<()> {
    visitor.required("logstore", &mut spec.logstore, name(), "\"access\"")?.fixed();
    visitor.optional("where", &mut spec.filter.query, filters::query())?;
    visitor.optional("target", &mut spec.target, name())?.fixed();
    visitor.optional("key_field", &mut spec.key_field, text())?;
    let mut both = (spec.function.clone(), spec.function_names.clone());
    visitor.group(&["function", "parameter"], &mut both, function::read, function::render)?;
    (spec.function, spec.function_names) = both;
    visitor.or("interval", &mut spec.interval, duration(MILLISECOND..=DAY), "60s")?;
    visitor.or("size", &mut spec.size, size(1..=1 << 30), "64MiB")?;
    visitor.or("timeout", &mut spec.timeout, duration(MILLISECOND..=DAY), "120s")?;
    visitor.or("max_retries", &mut spec.max_retries, integer(0..=1000), 3)?;
    on_failure(&mut spec.on_failure, visitor)?;
    visitor.optional("concurrency", &mut spec.concurrency, integer(1..=256))?;
    visitor.optional("log_logstore", &mut spec.log_logstore, name())?;
    visitor.or("start_at", &mut spec.start_at, start_at(), "begin")?.fixed();
    visitor.optional("end_at", &mut spec.end_at, time())?;
    Ok(())
}

/// Three settings that are stored as one enum.
fn on_failure(stored: &mut OnFailure, visitor: &mut Visitor<'_>) -> Read<()> {
    let (mut policy, mut logstore, mut max) = match stored.clone() {
        OnFailure::Hold => ("hold", None, 0),
        OnFailure::DeadLetter { logstore, max } => ("dead_letter", Some(logstore), max),
    };
    visitor.or("on_failure", &mut policy, choice(&["hold", "dead_letter"]), "hold")?;
    visitor.optional("dead_letter", &mut logstore, name())?;
    visitor
        .or("max_dead_letters", &mut max, integer(0..=1_000_000), 100)?
        .omit_if(policy == "hold");
    if policy == "dead_letter" {
        let message = "failing records need somewhere to go; add dead_letter = \"LOGSTORE\"";
        let logstore = logstore.ok_or_else(|| SettingError::new("on_failure", message))?;
        *stored = OnFailure::DeadLetter { logstore, max };
    } else if let (Some(_), Some(context)) = (logstore, visitor.context()) {
        context.warn("dead_letter", "this does nothing without on_failure = \"dead_letter\"");
    }
    Ok(())
}

pub(super) fn validate(spec: &EtlSpec, table: &Table<'_>, context: &Context<'_>) -> Read<()> {
    check_time_range(spec.start_at, spec.end_at, table)?;
    for (key, other) in [("target", &spec.target), ("log_logstore", &spec.log_logstore)] {
        if other.is_some() && spec.dead_letter() == other.as_ref() {
            let message = format!(
                "this is also the job's {key}, and dead letters hold the input that failed, \
                 unmasked; give them a logstore of their own"
            );
            return Err(table.error("dead_letter", message));
        }
    }
    if matches!(spec.function.stages[..], [Stage::Python { .. }]) {
        if spec.dead_letter().is_some() {
            let reason = "a Python handler reads for itself, so single records cannot be set aside";
            return Err(table.error("on_failure", format!("{reason}; use \"hold\"")));
        }
        if spec.filter.query.is_some() {
            let reason = "a Python handler reads for itself, so it would get every record";
            return Err(table.error("where", format!("{reason}; filter in the handler")));
        }
        if spec.key_field.is_some() {
            context.warn("key_field", "this does nothing, as a Python handler writes for itself");
        }
    }
    if spec.target.is_none() {
        if spec.key_field.is_some() {
            return Err(table.error("key_field", "it picks a shard of `target`; set that too"));
        }
        if matches!(spec.function.stages.last(), Some(Stage::InProcess(_))) {
            context.warn("function", "what it returns is dropped; set `target` to keep it");
        }
    }
    Ok(())
}
