//! The settings that say how an object store is reached, and with which keys. `[[bucket]]`,
//! `[[ship]]` and `[[ingest]]` share them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use logferry_bucket::{Addressing, BucketSpec, Credentials, Role};
use serde_json::{Value, json};

use crate::paths;
use crate::reader::{Item, Read};
use crate::settings::Visitor;
use crate::values::{ValueType, choice, duration, read_with, text};

const ROLE_KEYS: [&str; 8] = [
    "role",
    "external_id",
    "sts_endpoint",
    "source",
    "web_identity_token_file",
    "oidc_provider",
    "session_name",
    "duration",
];

pub(crate) fn settings(spec: &mut BucketSpec, visitor: &mut Visitor<'_>) -> Read<()> {
    let directory = visitor.context().and_then(|context| context.directory);
    let directory = directory.map(Path::to_owned).unwrap_or_default();
    let styles = choice(&[Addressing::Path, Addressing::Virtual, Addressing::Cname]);
    visitor.optional("endpoint", &mut spec.endpoint, text())?;
    visitor.optional("region", &mut spec.region, text())?;
    visitor.optional("addressing", &mut spec.addressing, styles)?;
    visitor.optional("credentials", &mut spec.credentials, credentials(directory.clone()))?;
    visitor.optional(
        "ca_file",
        &mut spec.ca_file,
        read_with(move |it| read_path(it, &directory)),
    )?;
    Ok(())
}

/// The `roles` of a `[[bucket]]`. Each is a name, or a table like that of `credentials`.
pub(crate) fn read_roles(item: &Item<'_>, directory: &Path) -> Read<Vec<Role>> {
    let read = |item: &Item<'_>| match item.value {
        Value::Object(_) => read_role(item, directory),
        _ => Ok(Role { arn: item.text()?, ..Role::default() }),
    };
    item.list().iter().map(read).collect()
}

fn credentials(directory: PathBuf) -> ValueType<Credentials> {
    ValueType::new(move |item| read_credentials(item, &directory), render_credentials)
}

fn read_path(item: &Item<'_>, directory: &Path) -> Read<PathBuf> {
    let text = item.text()?;
    paths::check(&text).map_err(|message| item.error(message))?;
    let path = paths::absolute(directory, &text);
    let not_utf8 = "the name of the file's folder is not UTF-8; give an absolute path";
    path.to_str().map(PathBuf::from).ok_or_else(|| item.error(not_utf8))
}

fn read_credentials(item: &Item<'_>, directory: &Path) -> Read<Credentials> {
    let word = item.value.as_str().map(|word| word.to_lowercase().replace('-', "_"));
    let has = |key: &str| item.value.get(key).is_some();
    if word.as_deref() == Some("instance_role") {
        Ok(Credentials::InstanceRole)
    } else if ROLE_KEYS.into_iter().any(has) {
        Ok(Credentials::Role(read_role(item, directory)?.into()))
    } else if has("command") {
        let command = item.table(&["command"])?.required("command", "[\"…\"]")?.command()?;
        Ok(Credentials::Command { command, directory: directory.to_owned() })
    } else {
        Err(item.error(
            "give { role = \"ARN\" }, \"instance_role\" or { command = [\"program\", \"argument\"] }; \
             keys themselves come from the environment, never from a job file",
        ))
    }
}

fn read_role(item: &Item<'_>, directory: &Path) -> Read<Role> {
    if item.value.get("command").is_some() {
        let fix = "to assume the role with a command's keys, write source = { command = [...] }";
        return Err(item.error(fix));
    }
    let table = item.table(&ROLE_KEYS)?;
    // What the services accept.
    let lifetime = duration(Duration::from_secs(900)..=Duration::from_secs(43_200));
    Ok(Role {
        arn: table.required("role", "\"arn:aws:iam::123456789012:role/shipper\"")?.text()?,
        external_id: table.get("external_id", |it| it.scalar("text in quotes"))?,
        sts_endpoint: table.get("sts_endpoint", Item::text)?,
        session_name: table.get("session_name", Item::text)?,
        duration_seconds: table.get("duration", |it| (lifetime.read)(it))?.map(|it| it.as_secs()),
        source: table.get("source", |it| read_credentials(it, directory))?,
        web_identity_token_file: table
            .get("web_identity_token_file", |it| read_path(it, directory))?,
        oidc_provider: table.get("oidc_provider", Item::text)?,
    })
}

fn render_credentials(credentials: &Credentials) -> Value {
    match credentials {
        Credentials::Command { command, .. } => json!({ "command": command }),
        Credentials::InstanceRole => json!(credentials),
        Credentials::Role(role) => render_role(role),
    }
}

pub(crate) fn render_role(role: &Role) -> Value {
    let mut table = json!(Role { duration_seconds: None, source: None, ..role.clone() });
    role.duration_seconds.inspect(|it| table["duration"] = format!("{it}s").into());
    role.source.as_ref().inspect(|it| table["source"] = render_credentials(it));
    table
}
