//! What a caller may see of a job. Only a root key sees the operator's paths, addresses and commands.

use std::cmp::Reverse;

use logferry_spec::{
    Reference, from_api_uncompiled, is_bucket_setting, named_tables, to_table, toml_table,
    unresolved,
};
use serde_json::Value;

use super::{JobService, VisibleJob};

impl JobService<'_> {
    /// The job's table. Only a key with every right sees the operator's paths, addresses and
    /// commands, and only one that may edit the job sees its function, which can hold a secret.
    pub fn table(&self, VisibleJob { job, spec }: &VisibleJob) -> Value {
        let named = &self.api.named();
        let mut table = to_table(&job.name, spec, named);
        if self.principal.is_root() {
            return table;
        }
        let shows_function = self.principal.may_manage_job(spec)
            && from_api_uncompiled(spec.kind(), &table, named).is_ok();
        let is_shown = |key: &String, value: &mut Value| match (key.as_str(), value.as_str()) {
            ("bucket", name) => name.is_some_and(|name| named.buckets.contains_key(name)),
            ("function", Some(_name)) => true,
            ("function" | "parameter", _) => shows_function,
            ("paths" | "exclude" | "catalog", _) => false,
            (key, _) => !is_bucket_setting(key),
        };
        if let Some(table) = table.as_object_mut() {
            table.retain(is_shown);
        }
        table
    }

    /// The keys that [`Self::table`] leaves out.
    pub fn hidden_keys(&self, seen: &VisibleJob) -> Vec<String> {
        let (all, shown) =
            (to_table(&seen.job.name, &seen.spec, &self.api.named()), self.table(seen));
        let keys = all.as_object().into_iter().flat_map(|table| table.keys());
        keys.filter(|key| shown.get(key).is_none()).cloned().collect()
    }

    /// The job's buckets and functions that do not follow this server's files.
    pub fn unresolved(&self, VisibleJob { job, spec }: &VisibleJob) -> Vec<Reference> {
        unresolved(job, spec, &self.api.named())
    }

    /// [`Self::table`] as a job file, with the tables that it names.
    pub fn toml(&self, seen: &VisibleJob) -> String {
        let table = self.table(seen);
        let named = named_tables(&table, &self.api.named(), self.principal.is_root());
        toml_table(seen.spec.kind(), &table) + &named
    }

    /// `text` without the addresses of the home and the operator's buckets, unless the key is root.
    pub fn redact(&self, text: &str) -> String {
        self.redact_with(text, Vec::new())
    }

    /// `text`, which is about `seen`, without the operator's paths and bucket addresses.
    pub fn redact_status(&self, VisibleJob { job, spec }: &VisibleJob, text: &str) -> String {
        let file = job.file.as_deref().and_then(|file| Some((file, file.rsplit('/').next()?)));
        let bucket = spec.bucket().map(|(bucket, _)| (&*bucket.url, "(bucket)"));
        self.redact_with(text, file.into_iter().chain(bucket).collect())
    }

    fn redact_with(&self, text: &str, more: Vec<(&str, &str)>) -> String {
        if self.principal.is_root() {
            return text.to_owned();
        }
        let (named, home) = (self.api.named(), self.api.home.to_string());
        let buckets = named.buckets.iter().map(|(name, bucket)| (&*bucket.url, &**name));
        replace_places(text, buckets.chain([(&*home, "(home)")]).chain(more).collect())
    }
}

/// Replaces each place by its name, where it is not just the start of another file's or bucket's.
fn replace_places(text: &str, mut places: Vec<(&str, &str)>) -> String {
    places.sort_by_key(|(place, _)| Reverse(place.len()));
    places.into_iter().fold(text.to_owned(), |text, (place, name)| {
        let mut pieces = text.split(place);
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |done, rest| {
            let next = rest.strip_prefix('.').unwrap_or(rest);
            let goes_on = next.starts_with(|c: char| c.is_alphanumeric() || "-_".contains(c));
            done + if goes_on { "(another place)" } else { name } + rest
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_not_taken_for_one_that_begins_like_it() {
        let places = vec![("s3://my-logs", "a"), ("s3://my-logs2", "b")];
        let text = "s3://my-logs2/x, s3://my-logs/y, s3://my-logs3 and s3://my-logs.";
        assert_eq!(replace_places(text, places), "b/x, a/y, (another place)3 and a.");
    }
}
