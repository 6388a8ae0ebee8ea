//! What forms offer, and what they submit. A form is a job file's table, and goes through the same
//! reader. Each edit is submitted for a preview, which makes every check and stores nothing.

use logferry_home::Name;
use logferry_server::{Intent, Right, VisibleJob};
use logferry_spec::{Spec, form_settings, logstore_from_api, preview};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Call;
use crate::error::{ConsoleError, ConsoleResult};
use crate::redact::redact;

fn require_admin_anywhere(call: &Call) -> ConsoleResult<()> {
    let error = || {
        ConsoleError::forbidden("this key has no admin right, so it can create and edit nothing")
    };
    call.principal.is_admin_anywhere().then_some(()).ok_or_else(error)
}

/// The table of a job that a form can edit without losing anything.
fn editable(call: &Call, name: &Name) -> ConsoleResult {
    let seen = call.jobs().get(name)?;
    let reason = match (&seen.job.file, call.jobs().toml(&seen)) {
        // The file would put its own definition back at the next start.
        (Some(_), _) => "it comes from a file, so edit it there",
        (None, None) => "this key may not see all of its settings",
        (None, Some(_)) => return Ok(call.jobs().table(&seen)),
    };
    Err(ConsoleError::forbidden(format!("job {name} cannot be edited here: {reason}")))
}

pub(crate) fn choices(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    struct Arguments {
        editing: Option<Name>,
    }
    let (Arguments { editing }, named) = (call.arguments()?, call.console.api.named());
    require_admin_anywhere(call)?;
    let table = editing.map(|name| editable(call, &name)).transpose()?;
    let catalog = call.home().refresh()?;
    let with =
        |right| Vec::from_iter(catalog.logstores.keys().filter(|it| call.principal.may(right, it)));
    Ok(json!({
        "table": table,
        "settings": form_settings(),
        "sources": with(Right::Admin),
        "targets": with(Right::Write),
        "buckets": Vec::from_iter(named.buckets.keys()),
        "functions": Vec::from_iter(named.functions.keys()),
    }))
}

pub(crate) fn submit_logstore(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    struct Arguments {
        table: Value,
        save: bool,
    }
    let (Arguments { table, save }, home) = (call.arguments()?, call.home());
    let wanted = logstore_from_api(&table)?;
    let name = &wanted.name;
    call.require(Right::Admin, name).map_err(|error| error.for_field("name"))?;
    if home.refresh()?.logstores.contains_key(name) {
        return Err(ConsoleError::bad(format!("logstore {name} exists already")).for_field("name"));
    }
    if save {
        call.console.api.create_logstore(&call.principal, wanted.create(home.now())?)?;
        tracing::info!(logstore = %name, key = call.principal.key_id(), "created in the console");
    }
    Ok(json!({ "name": name, "toml": wanted.to_toml(), "warnings": [] }))
}

pub(crate) fn submit_job(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    struct Arguments {
        kind: String,
        table: Value,
        editing: Option<Name>,
        save: bool,
    }
    let Arguments { kind, mut table, editing, save } = call.arguments()?;
    // Reading a table compiles its VRL, which is work that not every key may ask for.
    require_admin_anywhere(call)?;
    let intent = if editing.is_some() { Intent::Update } else { Intent::Create };
    if let Some((name, table)) = editing.zip(table.as_object_mut()) {
        editable(call, &name)?;
        table.insert("name".to_owned(), json!(name));
    }
    let jobs = call.jobs();
    if save {
        return Ok(json!({ "name": jobs.save(&kind, &table, intent)?.jobs[0].name }));
    }
    let applied = jobs.dry_run(&kind, &table, intent)?;
    let job = applied.jobs[0].clone();
    let seen = VisibleJob { spec: Spec::of(&job)?, job };
    let mut shown = json!(preview(call.home(), &applied.jobs, true).pop());
    for key in ["bucket", "problem"] {
        shown[key] = redact(call, &seen, shown[key].take());
    }
    Ok(json!({ "toml": jobs.toml(&seen), "preview": shown, "warnings": applied.warnings }))
}
