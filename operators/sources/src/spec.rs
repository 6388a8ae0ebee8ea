//! An ingest job's definition, and what can be said about it without a home.

use std::path::PathBuf;

use logferry_bucket::BucketSpec;
use logferry_home::Name;
use logferry_parse::{Counts, Input, ReadError, ReadOptions, Reader};
use logferry_record::{SettingError, StoredBatch};
use logferry_runtime::{Clock, SystemClock};
use serde::{Deserialize, Serialize};

use crate::kafka::KafkaSpec;
use crate::listing::file::{ListedFile, PATH_TAG, sort_and_dedup};
use crate::listing::patterns::{Exclusions, check_pattern, is_url, split_url};
use crate::listing::{local, objects};

const SAMPLE_MEMORY_BYTES: usize = 1 << 20;

/// An `[[ingest]]` table. It is stored in the catalog, so its serde form is permanent.
#[derive(Serialize, Deserialize, Clone, PartialEq, Debug, Default)]
pub struct IngestSpec {
    /// Where the records go.
    pub logstore: Name,
    /// Where relative paths start. Wildcards in it are plain characters.
    pub directory: PathBuf,
    /// Globs, directories, and `s3://` or `oss://` prefixes.
    pub paths: Vec<String>,
    /// Globs for what to leave out of those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// How the URLs among them are reached. Its own `url` is empty.
    #[serde(default, skip_serializing_if = "BucketSpec::is_unset")]
    pub bucket: BucketSpec,
    /// The topics that it reads in place of `paths`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kafka: Option<KafkaSpec>,
    /// How the files or messages are read.
    pub options: ReadOptions,
    /// Which process of a cluster runs it.
    pub process: usize,
}

/// What a job would find now.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// How many files match.
    pub files: u64,
    /// Their size before decompression.
    pub bytes: u64,
    /// The oldest file that is not empty. The fields below are about its start.
    pub first_file: Option<String>,
    /// Its first batch. Records without a time of their own need a `default_time`.
    pub batch: Option<StoredBatch>,
    /// What became of the lines that were read for that batch.
    pub counts: Counts,
    /// Their problems, as `FILE:LINE: CAUSE`.
    pub notices: Vec<String>,
}

impl IngestSpec {
    /// Refuses settings that cannot work. This looks at no file and no bucket.
    pub fn validate(&self) -> Result<(), SettingError> {
        if let Some(kafka) = &self.kafka {
            kafka.validate()?;
            return self.options.validate_for_messages();
        }
        if self.paths.is_empty() {
            return Err(SettingError::new("paths", r#"give at least one, as in ["logs/*.log*"]"#));
        }
        let checked = self.paths.iter().try_for_each(|path| check_pattern(path));
        checked.map_err(|message| SettingError::new("paths", message))?;
        let checked = self.exclude.iter().try_for_each(|glob| check_pattern(glob));
        checked.map_err(|message| SettingError::new("exclude", message))?;
        self.validate_bucket()?;
        self.options.validate()
    }

    fn validate_bucket(&self) -> Result<(), SettingError> {
        match self.urls().next() {
            Some(url) => {
                BucketSpec { url: split_url(url).0.into(), ..self.bucket.clone() }.validate()
            }
            None if self.bucket.is_unset() => Ok(()),
            None => Err(SettingError::new(
                "paths",
                "none is an s3:// or oss:// URL, so remove the settings of a bucket, such as `endpoint`",
            )),
        }
    }

    /// Lists the files, and reads the start of the oldest.
    pub fn sample(&self) -> Result<Sample, String> {
        self.validate().map_err(|error| error.to_string())?;
        let exclusions = self.exclusions();
        let mut listing = local::list(&self.directory, self.local_paths(), &exclusions, None);
        if let Some(failure) = listing.failures.pop() {
            return Err(failure);
        }
        let mut files = listing.files;
        for url in self.urls() {
            files.extend(
                objects::list(url, &self.bucket, &exclusions).map_err(|error| error.to_string())?,
            );
        }
        sort_and_dedup(&mut files);
        let bytes = files.iter().map(|file| file.stat.size).sum();
        let mut sample = Sample { files: files.len() as u64, bytes, ..Sample::default() };
        if let Some(first) = files.iter().find(|file| file.stat.size > 0) {
            self.read_start(first, &mut sample)?;
        }
        Ok(sample)
    }

    fn read_start(&self, file: &ListedFile, sample: &mut Sample) -> Result<(), String> {
        sample.first_file = Some(file.name.clone());
        let input = Input {
            name: file.name.clone(),
            content: file.content().map_err(|error| file.failure(&error))?,
            ranges: Vec::new(),
            tags: vec![(PATH_TAG.into(), file.name.clone())],
            resume: None,
            finished: true,
            memory_bytes: SAMPLE_MEMORY_BYTES,
        };
        let reader =
            Reader::new(&self.options, || SystemClock.now()).map_err(|error| error.to_string())?;
        let read = reader.read(input, 1, |chunk| {
            sample.counts += chunk.counts;
            sample.notices.extend(chunk.notices.iter().map(ToString::to_string));
            sample.batch = chunk.batches.into_iter().next().map(|(_, batch)| batch);
            sample.batch.as_ref().map_or(Ok(()), |_| Err("enough"))
        });
        match read {
            Ok(_) | Err(ReadError::Sink(_)) => Ok(()),
            Err(error) => Err(error.to_string()),
        }
    }

    pub(crate) fn exclusions(&self) -> Exclusions {
        Exclusions::new(&self.exclude, &self.directory)
    }

    pub(crate) fn local_paths(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().map(String::as_str).filter(|path| !is_url(path))
    }

    pub(crate) fn urls(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().map(String::as_str).filter(|path| is_url(path))
    }
}
