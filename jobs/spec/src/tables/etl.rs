//! `[[etl]]`.

use std::time::Duration;

use crate::{EtlSpec, OnFailure};
use logferry_home::{Name, StartAt};
use logferry_invoke::Stage;

use super::{DAY, MILLISECOND, Scope, function};
use crate::reader::{Item, Read, Table};

pub(super) const KEYS: &[&str] = &[
    "name",
    "logstore",
    "target",
    "key_field",
    "function",
    "parameter",
    "interval",
    "size",
    "timeout",
    "max_retries",
    "on_failure",
    "dead_letter",
    "max_dead_letters",
    "concurrency",
    "log_logstore",
    "start_at",
];

pub(super) fn read(table: &Table<'_>, logstore: Name, scope: &mut Scope<'_>) -> Read<EtlSpec> {
    let wait = |item: &Item<'_>| item.duration(MILLISECOND..=DAY);
    let spec = EtlSpec {
        logstore,
        start_at: table.or("start_at", StartAt::Begin, Item::start_at)?,
        target: table.get("target", Item::name)?,
        key_field: table.get("key_field", Item::text)?,
        size: table.or("size", 64 << 20, |it| it.size(1..=1 << 30))?,
        interval: table.or("interval", Duration::from_secs(60), wait)?,
        timeout: table.or("timeout", Duration::from_secs(120), wait)?,
        max_retries: table.or("max_retries", 3, |it| it.whole(0..=1000))?,
        on_failure: on_failure(table, scope)?,
        concurrency: table.get("concurrency", |it| it.whole(1..=256))?,
        log_logstore: table.get("log_logstore", Item::name)?,
        function: function::of_job(table, scope)?,
    };
    for (key, other) in [("target", &spec.target), ("log_logstore", &spec.log_logstore)] {
        if other.is_some() && spec.dead_letter() == other.as_ref() {
            let message = format!(
                "this is also the job's {key}, and dead letters hold the input that failed, \
                 unmasked; give them a logstore of their own"
            );
            return Err(table.refuse("dead_letter", message));
        }
    }
    if matches!(spec.function.stages[..], [Stage::Python { .. }]) {
        if spec.dead_letter().is_some() {
            let reason = "a Python handler reads for itself, so single records cannot be set aside";
            return Err(table.refuse("on_failure", format!("{reason}; use \"hold\"")));
        }
        if spec.key_field.is_some() {
            scope.warn("key_field", "this does nothing, as a Python handler writes for itself");
        }
    }
    if spec.target.is_none() {
        if spec.key_field.is_some() {
            return Err(table.refuse("key_field", "it picks a shard of `target`; set that too"));
        }
        if matches!(spec.function.stages.last(), Some(Stage::InProcess(_))) {
            scope.warn("function", "what it returns is dropped; set `target` to keep it");
        }
    }
    Ok(spec)
}

fn on_failure(table: &Table<'_>, scope: &mut Scope<'_>) -> Read<OnFailure> {
    let max = table.or("max_dead_letters", 100, |it| it.whole(0..=1_000_000))?;
    let policy = table.or("on_failure", "hold", |it| it.choice(&["hold", "dead_letter"]))?;
    match (policy, table.get("dead_letter", Item::name)?) {
        ("hold", logstore) => {
            if logstore.is_some() {
                scope.warn("dead_letter", "this does nothing without on_failure = \"dead_letter\"");
            }
            Ok(OnFailure::Hold)
        }
        (_, Some(logstore)) => Ok(OnFailure::DeadLetter { logstore, max }),
        (_, None) => Err(table.refuse(
            "on_failure",
            "failing records need somewhere to go; add dead_letter = \"LOGSTORE\"",
        )),
    }
}
