//! The name by which a shipping job from the API refers to its bucket.

use logferry_bucket::BucketSpec;
use serde_json::{Value, json};

use super::bucket;
use super::definition::ShipSpec;
use crate::named::{Named, Reference};
use crate::reader::{Read, Table};
use crate::settings::{Context, Visitor};

type NamedBucket = (BucketSpec, Option<String>);

/// The settings that give the job's bucket.
pub(super) fn settings(spec: &mut ShipSpec, visitor: &mut Visitor<'_>) -> Read<()> {
    let mut both = (spec.bucket.clone(), spec.bucket_name.clone());
    visitor.group(&bucket::job_keys(), &mut both, read, render)?;
    (spec.bucket, spec.bucket_name) = both;
    Ok(())
}

fn read(table: &Table<'_>, context: &Context<'_>) -> Read<NamedBucket> {
    let spec = bucket::read(table, context)?;
    // A job in a file is read again with its file, so it needs no name to follow.
    let name = table.item("bucket").filter(|_| context.directory.is_none());
    Ok((spec, name.map(|name| name.text()).transpose()?))
}

fn render((spec, name): &NamedBucket, named: &Named) -> Value {
    match name {
        Some(name) => json!({ "bucket": name }),
        None => bucket::render(spec, named),
    }
}

pub(super) fn reference(spec: &ShipSpec, named: &Named) -> Reference {
    let (name, mut buckets) = (spec.bucket_name.clone(), named.buckets.clone());
    buckets.retain(|other, _| name.as_ref().is_none_or(|name| name == other));
    let candidates = Named { buckets, ..Named::default() };
    let shown = bucket::render(&spec.bucket, &candidates);
    let is_current = shown["bucket"].as_str().is_some_and(|it| candidates.buckets.contains_key(it));
    Reference { key: "bucket", name, is_current }
}
