//! What forms offer, and what they submit. A form is a job file's table, and goes through the same
//! reader. Each edit is submitted for a preview, which makes every check and stores nothing.

use logferry_home::Name;
use logferry_server::{Intent, JobVersion, Right, VisibleJob};
use logferry_spec::{Spec, form_settings, is_bucket_setting, logstore_from_api, preview};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Call;
use crate::error::{ConsoleError, ConsoleResult};
use crate::form_errors::checked;
use crate::redact::redact;

/// Takes the place of a name that is wrong, while the other settings are checked.
const STAND_IN_NAME: &str = "unnamed";

fn require_admin_anywhere(call: &Call) -> ConsoleResult<()> {
    let error = || {
        ConsoleError::forbidden("this key has no admin right, so it can create and edit nothing")
    };
    call.principal.is_admin_anywhere().then_some(()).ok_or_else(error)
}

/// The job, if a form may edit it.
fn editable(call: &Call, name: &Name) -> ConsoleResult<VisibleJob> {
    call.jobs().get_managed(name)?;
    let seen = call.jobs().get(name)?;
    // The file would put its own definition back at the next start.
    let message =
        format!("job {name} cannot be edited here: it comes from a file, so edit it there");
    if seen.job.file.is_some() { Err(ConsoleError::forbidden(message)) } else { Ok(seen) }
}

/// What a form starts from. A bucket or function that it cannot show must be chosen again.
fn stored(call: &Call, name: &Name) -> ConsoleResult {
    let (seen, jobs) = (editable(call, name)?, call.jobs());
    let (mut table, mut unshown) = (jobs.table(&seen), jobs.hidden_keys(&seen));
    unshown.extend(jobs.unresolved(&seen).iter().map(|reference| reference.key.to_owned()));
    if let Some(table) = table.as_object_mut() {
        let is_copied =
            |key: &String| unshown.contains(&"bucket".to_owned()) && is_bucket_setting(key);
        table.retain(|key, _| !unshown.contains(key) && !is_copied(key));
    }
    let (kind, version) = (seen.spec.kind(), JobVersion::of(&seen.job));
    Ok(json!({ "kind": kind, "table": table, "unshown": unshown, "version": version }))
}

pub(crate) fn choices(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    struct Arguments {
        editing: Option<Name>,
    }
    let (Arguments { editing }, named) = (call.arguments()?, call.console.api.named());
    require_admin_anywhere(call)?;
    let stored = editing.map(|name| stored(call, &name)).transpose()?;
    let catalog = call.home().refresh()?;
    let with =
        |right| Vec::from_iter(catalog.logstores.keys().filter(|it| call.principal.may(right, it)));
    Ok(json!({
        "stored": stored,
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
    let Arguments { table, save } = call.arguments()?;
    let submit = |table: &Value, save| {
        let (wanted, home) = (logstore_from_api(table)?, call.home());
        let name = &wanted.name;
        call.require(Right::Admin, name).map_err(|error| error.for_field("name"))?;
        if home.refresh()?.logstores.contains_key(name) {
            return Err(
                ConsoleError::bad(format!("logstore {name} exists already")).for_field("name")
            );
        }
        if save {
            call.console.api.create_logstore(&call.principal, wanted.create(home.now())?)?;
            tracing::info!(logstore = %name, key = call.principal.key_id(), "created in the console");
        }
        Ok(json!({ "name": name, "toml": wanted.to_toml(), "warnings": [] }))
    };
    if save {
        return submit(&table, true);
    }
    checked(table, &json!({ "name": STAND_IN_NAME }), |table| submit(table, false))
}

pub(crate) fn submit_job(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    struct Arguments {
        kind: String,
        table: Value,
        editing: Option<Name>,
        version: Option<JobVersion>,
        save: bool,
    }
    let Arguments { kind, mut table, editing, version, save } = call.arguments()?;
    // Reading a table compiles its VRL, which is work that not every key may ask for.
    require_admin_anywhere(call)?;
    let (mut jobs, mut intent) = (call.jobs(), Intent::Create);
    if let Some((name, table)) = editing.zip(table.as_object_mut()) {
        editable(call, &name)?;
        let version =
            version.ok_or_else(|| ConsoleError::bad("reload the page to edit this job"))?;
        (jobs, intent) = (jobs.based_on(version), Intent::Update);
        jobs.get_managed(&name)?;
        table.insert("name".to_owned(), json!(name));
    }
    if save {
        return Ok(json!({ "name": jobs.save(&kind, &table, intent)?.jobs[0].name }));
    }
    let stand_ins = json!({
        "name": STAND_IN_NAME,
        "bucket": call.console.api.named().buckets.keys().next(),
        "function": { "template": "replicate" },
    });
    checked(table, &stand_ins, |table| {
        let applied = jobs.dry_run(&kind, table, intent)?;
        let job = applied.jobs[0].clone();
        let seen = VisibleJob { spec: Spec::of(&job)?, job };
        let mut shown = json!(preview(call.home(), &applied.jobs, true).pop());
        for key in ["bucket", "problem"] {
            shown[key] = redact(call, &seen, shown[key].take());
        }
        Ok(json!({ "toml": jobs.toml(&seen), "preview": shown, "warnings": applied.warnings }))
    })
}
