//! `[[bucket]]`, and the settings of `[[ship]]` that say where objects go.

use std::path::Path;

use logferry_bucket::{BucketSpec, Credentials, Encryption};
use serde_json::{Value, json};

use crate::named::{Named, read_name, suggest_names};
use crate::reader::{Item, Read, Table};
use crate::settings::{self, Context, Visitor};
use crate::values::{choice, text};
use crate::{connection, paths};

/// How a bucket is reached and written. These go in `[[bucket]]`, or in a job that gives a URL itself.
fn connection(spec: &mut BucketSpec, visitor: &mut Visitor<'_>) -> Read<()> {
    connection::settings(spec, visitor)?;
    let kinds = choice(&[Encryption::Provider, Encryption::Kms]);
    visitor.optional("encryption", &mut spec.encryption, kinds)?;
    visitor.optional("kms_key", &mut spec.kms_key, text())?;
    Ok(())
}

pub(crate) fn named_keys() -> Vec<&'static str> {
    [vec!["name", "url"], settings::keys(connection), vec!["roles"]].concat()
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
    let mut spec =
        read_inline(&table, &table.required("url", "\"s3://my-logs\"")?, directory, context)?;
    spec.roles = table.get("roles", |it| connection::read_roles(it, directory))?;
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
    let role = table.get("role", Item::text)?;
    match (buckets.get(&text), context.directory) {
        (Some(named), _) => {
            let fix = format!("the [[bucket]] table of {text} decides this; remove it here");
            match settings::keys(connection).into_iter().find(|key| table.has(key)) {
                Some(key) => Err(table.error(key, fix)),
                // The roles that it does list may be other callers'.
                None => named.for_job(role.as_deref()).ok_or_else(|| {
                    let role = role.unwrap_or_default();
                    table.error("role", format!("{role} is not among the `roles` of the [[bucket]] {text}; the operator can add it there"))
                }),
            }
        }
        (None, Some(directory)) => {
            let is_near = |name: &&String| strsim::damerau_levenshtein(name, &text) <= 1;
            if let Some(near) = buckets.keys().find(is_near) {
                context.warn("bucket", format!("this is a directory, not the [[bucket]] {near}"));
            }
            let spec = read_inline(table, &item, directory, context)?;
            // A job whose [[bucket]] is not at hand is shown with both.
            let is_assumed = |arn: &String| matches!(&spec.credentials, Some(Credentials::Role(it)) if it.arn.eq_ignore_ascii_case(arn));
            let fix =
                "this chooses among the `roles` of a [[bucket]]; write credentials = { role = … }";
            if role.iter().all(is_assumed) { Ok(spec) } else { Err(table.error("role", fix)) }
        }
        (None, None) => {
            let fix = suggest_names("bucket", buckets);
            Err(item.error(format!("only a named bucket can be used here; {fix}")))
        }
    }
}

pub(crate) fn render(spec: &BucketSpec, named: &Named) -> Value {
    let without_class = Some(BucketSpec { storage_class: None, ..spec.clone() });
    let is_its = |bucket: &BucketSpec| bucket.for_job(spec.role.as_deref()) == without_class;
    if let Some((name, _)) = named.buckets.iter().find(|(_, bucket)| is_its(bucket)) {
        return json!({ "bucket": name });
    }
    let mut table = settings::render(&settings::list(spec, named, connection));
    table["bucket"] = json!(spec.url);
    if let Some(roles) = &spec.roles {
        table["roles"] = roles.iter().map(connection::render_role).collect();
    }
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
