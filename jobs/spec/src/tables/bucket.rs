//! `[[bucket]]`, and the keys of `[[ship]]` that say where objects go.

use std::path::Path;

use logferry_bucket::{BucketSpec, Credentials};
use serde_json::Value;

use super::{Kind, Scope, label, offer};
use crate::paths;
use crate::reader::{Item, Read, Table};

pub(super) const KEYS: &[&str] = &["name", "url", "endpoint", "region", "credentials"];

pub(crate) fn named(table: &Value, directory: &Path) -> Read<(String, BucketSpec)> {
    let table = Table::root(table, KEYS)?;
    let name = label(&table)?;
    let spec = spelled_out(&table, &table.required("url", "\"s3://my-logs\"")?, directory)?;
    spec.validate().map_err(|error| match error.key.as_str() {
        "bucket" => table.refuse("url", error.message),
        _ => error,
    })?;
    Ok((name, spec))
}

pub(super) fn of_job(table: &Table<'_>, scope: &mut Scope<'_>) -> Read<BucketSpec> {
    let item = table.required("bucket", "\"out\" or \"s3://my-logs\"")?;
    let (text, buckets) = (item.text()?, &scope.named.buckets);
    let mut spec = match (buckets.get(&text), scope.directory) {
        (Some(named), _) => {
            let fix = format!("the [[bucket]] table of {text} decides this; remove it here");
            match ["endpoint", "region", "credentials"].into_iter().find(|key| table.has(key)) {
                Some(key) => return Err(table.refuse(key, fix)),
                None => named.clone(),
            }
        }
        (None, Some(directory)) => {
            let is_near = |name: &&String| strsim::damerau_levenshtein(name, &text) <= 1;
            if let Some(near) = buckets.keys().find(is_near) {
                scope.warn("bucket", format!("this is a directory, not the [[bucket]] {near}"));
            }
            spelled_out(table, &item, directory)?
        }
        (None, None) => {
            let fix = offer(Kind::Bucket, buckets.keys());
            return Err(item.refuse(format!("only a named bucket can be used here; {fix}")));
        }
    };
    spec.storage_class = table.get("storage_class", Item::text)?;
    spec.validate()?;
    Ok(spec)
}

fn spelled_out(table: &Table<'_>, url_item: &Item<'_>, directory: &Path) -> Read<BucketSpec> {
    Ok(BucketSpec {
        url: url(&url_item.text()?, directory).map_err(|message| url_item.refuse(message))?,
        endpoint: table.get("endpoint", Item::text)?,
        region: table.get("region", Item::text)?,
        credentials: table.get("credentials", |it| credentials(it, directory))?,
        storage_class: None,
    })
}

/// One spelling for each bucket, so that jobs which share one are seen to.
fn url(text: &str, directory: &Path) -> Result<String, &'static str> {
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

fn credentials(item: &Item<'_>, directory: &Path) -> Read<Credentials> {
    let word = item.value.as_str().map(|word| word.to_lowercase().replace('-', "_"));
    match (word.as_deref(), item.value.get("command")) {
        (Some("instance_role"), _) => Ok(Credentials::InstanceRole),
        (_, Some(_)) => {
            let command = item.table(&["command"])?.required("command", "[\"…\"]")?.command()?;
            Ok(Credentials::Command { command, directory: directory.to_owned() })
        }
        _ => Err(item.refuse(
            "give \"instance_role\" or { command = [\"program\", \"argument\"] }; keys \
             themselves come from the environment, never from a job file",
        )),
    }
}
