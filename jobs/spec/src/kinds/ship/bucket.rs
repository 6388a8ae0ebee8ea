//! `[[bucket]]`, and the settings of `[[ship]]` that say where objects go.

use std::path::{Path, PathBuf};

use logferry_bucket::{BucketSpec, Credentials};
use serde_json::{Value, json};

use crate::named::{Named, read_name, suggest_names};
use crate::paths;
use crate::reader::{Item, Read, Table};
use crate::settings::{self, Context, Visitor};
use crate::values::{ValueType, text};

/// How a bucket is reached. These go in `[[bucket]]`, or in a job that gives a URL itself.
fn connection(spec: &mut BucketSpec, visitor: &mut Visitor<'_>) -> Read<()> {
    let directory = visitor.context().and_then(|context| context.directory);
    let directory = directory.map(Path::to_owned).unwrap_or_default();
    visitor.optional("endpoint", &mut spec.endpoint, text())?;
    visitor.optional("region", &mut spec.region, text())?;
    visitor.optional("credentials", &mut spec.credentials, credentials(directory))?;
    Ok(())
}

pub(crate) fn named_keys() -> Vec<&'static str> {
    [vec!["name", "url"], settings::keys(connection)].concat()
}

pub(super) fn job_keys() -> Vec<&'static str> {
    [vec!["bucket"], settings::keys(connection)].concat()
}

pub(crate) fn read_named(
    item: &Item<'_>,
    directory: &Path,
    context: &Context<'_>,
) -> Read<(String, BucketSpec)> {
    let table = item.table(&named_keys())?;
    let name = read_name(&table)?;
    let spec =
        read_inline(&table, &table.required("url", "\"s3://my-logs\"")?, directory, context)?;
    spec.validate().map_err(|error| match error.key.as_str() {
        "bucket" => table.error("url", error.message),
        _ => error,
    })?;
    Ok((name, spec))
}

/// Reads a job's bucket, which is a name, a URL or a directory.
pub(super) fn read(table: &Table<'_>, context: &Context<'_>) -> Read<BucketSpec> {
    let item = table.required("bucket", "\"out\" or \"s3://my-logs\"")?;
    let (text, buckets) = (item.text()?, &context.named.buckets);
    match (buckets.get(&text), context.directory) {
        (Some(named), _) => {
            let fix = format!("the [[bucket]] table of {text} decides this; remove it here");
            match settings::keys(connection).into_iter().find(|key| table.has(key)) {
                Some(key) => Err(table.error(key, fix)),
                None => Ok(named.clone()),
            }
        }
        (None, Some(directory)) => {
            let is_near = |name: &&String| strsim::damerau_levenshtein(name, &text) <= 1;
            if let Some(near) = buckets.keys().find(is_near) {
                context.warn("bucket", format!("this is a directory, not the [[bucket]] {near}"));
            }
            read_inline(table, &item, directory, context)
        }
        (None, None) => {
            let fix = suggest_names("bucket", buckets);
            Err(item.error(format!("only a named bucket can be used here; {fix}")))
        }
    }
}

pub(crate) fn render(spec: &BucketSpec, named: &Named) -> Value {
    let without_class = BucketSpec { storage_class: None, ..spec.clone() };
    if let Some((name, _)) = named.buckets.iter().find(|(_, bucket)| **bucket == without_class) {
        return json!({ "bucket": name });
    }
    let mut table = settings::render(&settings::list(spec, named, connection));
    table["bucket"] = json!(spec.url);
    table
}

fn read_inline(
    table: &Table<'_>,
    url: &Item<'_>,
    directory: &Path,
    context: &Context<'_>,
) -> Read<BucketSpec> {
    if url.text()?.contains(['{', '%']) {
        let key = if table.has("url") { "url" } else { "bucket" };
        context.warn(key, "{FIELD} and % codes are not filled in here; put them in `partition`");
    }
    let url = normalize_url(&url.text()?, directory).map_err(|message| url.error(message))?;
    let mut spec = BucketSpec { url, ..BucketSpec::default() };
    connection(&mut spec, &mut Visitor::Read(table, context))?;
    Ok(spec)
}

/// Gives each bucket one spelling, so that jobs which share one can be detected.
fn normalize_url(text: &str, directory: &Path) -> Result<String, &'static str> {
    paths::check(text)?;
    if text.trim() != text {
        return Err("it starts or ends with a space; remove that");
    }
    let scheme = text.split_once(':').filter(|(scheme, _)| !scheme.contains('/'));
    match scheme.map(|(scheme, rest)| (scheme.to_lowercase(), rest)) {
        Some((scheme, rest)) if rest.starts_with("//") => {
            Ok(format!("{scheme}://{}", rest[2..].trim_end_matches('/')))
        }
        Some(_) => Err("write s3://NAME or oss://NAME, or start a directory's name with ./"),
        None => (paths::absolute(directory, text).into_os_string().into_string())
            .map_err(|_| "the name of the file's folder is not UTF-8; give an absolute directory"),
    }
}

fn credentials(directory: PathBuf) -> ValueType<Credentials> {
    let render = |credentials: &Credentials| match credentials {
        Credentials::Command { command, .. } => json!({ "command": command }),
        other => json!(other),
    };
    ValueType::new(move |item| read_credentials(item, &directory), render)
}

fn read_credentials(item: &Item<'_>, directory: &Path) -> Read<Credentials> {
    let word = item.value.as_str().map(|word| word.to_lowercase().replace('-', "_"));
    match (word.as_deref(), item.value.get("command")) {
        (Some("instance_role"), _) => Ok(Credentials::InstanceRole),
        (_, Some(_)) => {
            let command = item.table(&["command"])?.required("command", "[\"…\"]")?.command()?;
            Ok(Credentials::Command { command, directory: directory.to_owned() })
        }
        _ => Err(item.error(
            "give \"instance_role\" or { command = [\"program\", \"argument\"] }; keys \
             themselves come from the environment, never from a job file",
        )),
    }
}
