//! Proposes a job file for some log files, from a sample of each.
//!
//! A setting is filled in only if the sample shows it. Where the sample is ambiguous, the setting
//! is left as a comment and a warning says so. The columns lose nothing, as they include `rest`.

mod format;
mod template;
mod time_field;

use std::path::Path;

use logferry_encode::{ColumnSpec, Encoding, Inference};
use logferry_parse::Format;
use serde::Serialize;

use self::format::Detected;
use self::template::Template;
use crate::kinds::ship::Inferred;
use crate::paths;

/// A shell's glob can give thousands of paths. Only this many, spread evenly, are sampled.
const PATHS_SAMPLED: usize = 16;
const NAME_CHARS_MAX: usize = 40;

/// A job file and what it was filled in with.
#[derive(Clone, Debug, Serialize)]
pub struct Proposal {
    /// The file's text.
    pub toml: String,
    /// The input format.
    pub format: Format,
    /// The field that holds the event time.
    pub time_field: Option<String>,
    /// The columns, without the rest column.
    pub columns: Vec<ColumnSpec>,
    /// What the user should look at before running it.
    pub warnings: Vec<String>,
}

/// Why no job file could be proposed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum InitError {
    /// The paths must be changed.
    #[error("{0}")]
    Usage(String),
    /// A file cannot be read.
    #[error("{0}")]
    Unreadable(String),
}

/// A job file that ships `given` to Parquet in `out`. Relative paths start at `directory`.
pub fn propose(
    given: &[String],
    directory: &Path,
    format: Option<Format>,
) -> Result<Proposal, InitError> {
    let patterns = given.iter().map(|path| absolute_pattern(directory, path));
    let patterns = patterns.collect::<Result<Vec<_>, _>>()?;
    let mut samples: Vec<Detected> = Vec::new();
    for (path, pattern) in
        given.iter().zip(&patterns).step_by(given.len().div_ceil(PATHS_SAMPLED).max(1))
    {
        let detected = match format::detect(pattern, format).map_err(InitError::Unreadable)? {
            format::Outcome::Detected(detected) => *detected,
            format::Outcome::Empty => continue,
            format::Outcome::NoMatch => {
                return Err(InitError::Usage(format!("no file matches {path}")));
            }
        };
        if let Some(first) = samples.first().filter(|first| first.format != detected.format) {
            return Err(InitError::Usage(format!(
                "{} is {} but {} is {}, and a job reads one format; run init for each",
                first.file, first.format, detected.file, detected.format
            )));
        }
        samples.push(detected);
    }
    let Some(first) = samples.first() else {
        return Err(InitError::Unreadable(format!("{} has no records yet", given.join(", "))));
    };

    let mut inference = Inference::default();
    samples.iter().for_each(|sample| inference.observe(&sample.batch));
    let parquet = Encoding { format: logferry_encode::Format::Parquet, ..Encoding::default() };
    let encoding = inference.finish(&parquet, &[template::PARTITION_NAME.to_owned()]);
    let columns = Inferred { columns: encoding.columns, rest: encoding.rest };
    let time = time_field::detect(&first.batch, first.layout.and_then(|it| it.time_format));

    let mut warnings = Vec::from_iter(samples.iter().flat_map(|sample| sample.notices.clone()));
    warnings.extend(time.warning());
    let name = name_of(&first.file);
    let template = Template {
        name: &name,
        patterns: &patterns,
        sample: first,
        time: &time,
        columns: &columns,
    };
    Ok(Proposal {
        toml: template.to_string(),
        format: first.format,
        time_field: time.field().map(str::to_owned),
        columns: columns.columns,
        warnings,
    })
}

/// `path` as a pattern that works wherever the job file is saved. Only a path that does not exist
/// is taken for a glob.
fn absolute_pattern(directory: &Path, path: &str) -> Result<String, InitError> {
    if path.contains("://") {
        return Ok(path.to_owned());
    }
    let escaped = |path: &Path| {
        let not_utf8 = || InitError::Usage(format!("{} is not UTF-8; rename it", path.display()));
        path.to_str().map(glob::Pattern::escape).ok_or_else(not_utf8)
    };
    let literal = paths::absolute(directory, path);
    if literal.exists() {
        return escaped(&literal);
    }
    Ok(paths::absolute(Path::new(&escaped(directory)?), path).display().to_string())
}

/// A logstore's name for `file`: `/var/log/My App.log.1` gives `my-app`.
fn name_of(file: &str) -> String {
    let stem = file.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default();
    let words = stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = Vec::from_iter(words).join("-").to_ascii_lowercase();
    name.truncate(NAME_CHARS_MAX);
    if name.is_empty() { "logs".to_owned() } else { name }
}
