//! `[[ingest]]`: files or Kafka topics into a logstore.

mod kafka;

use logferry_home::{Job, Name};
use logferry_record::SettingError;
use logferry_sources::IngestSpec;
use logferry_sources::kafka::KafkaSpec;

pub use self::kafka::kafka_options;
use crate::detail::{Detail, IngestPreview};
use crate::job_kind::JobKind;
use crate::paths;
use crate::reader::{Item, Read, Table};
use crate::sampling::{RECORDS_SHOWN, Samples, lines};
use crate::settings::{Context, Visitor};
use crate::values::{ValueType, any_text, flag, integer, name, read_with, text};

impl JobKind for IngestSpec {
    fn kind(&self) -> &'static str {
        "ingest"
    }

    fn is_file_only(&self) -> bool {
        true
    }

    fn settings(&mut self, visitor: &mut Visitor<'_>) -> Read<()> {
        if let Some(directory) = visitor.context().and_then(|context| context.directory) {
            self.directory = directory.to_owned();
        }
        visitor.required("logstore", &mut self.logstore, name(), "\"access\"")?.fixed();
        let mut topics = self.kafka.take().unwrap_or_default();
        visitor.table("kafka", &mut topics, kafka::settings)?.omit_if(topics.topics.is_empty());
        self.kafka = (topics != KafkaSpec::default()).then_some(topics);
        if self.kafka.is_some() {
            visitor.field("paths", &mut self.paths, patterns())?.omit_if(true);
        } else {
            visitor.required("paths", &mut self.paths, patterns(), "[\"logs/*.log\"]")?;
        }
        let exclude = read_with(|item| item.list().iter().map(Item::text).collect());
        visitor.field("exclude", &mut self.exclude, exclude)?.omit_if(self.exclude.is_empty());
        let options = &mut self.options;
        visitor.optional("format", &mut options.format, read_with(|it| it.any_text()?.parse()))?;
        visitor.optional("time_field", &mut options.time_field, text())?;
        visitor.optional("time_format", &mut options.time_format, text())?;
        visitor.optional("time_zone", &mut options.time_zone, text())?;
        visitor.optional("year", &mut options.year, integer(0..=9999))?;
        visitor.optional("key_field", &mut options.key_field, text())?;
        visitor.optional("pattern", &mut options.pattern, text())?;
        visitor.optional("multiline", &mut options.multiline, text())?;
        visitor.optional("delimiter", &mut options.delimiter, text())?;
        visitor.optional("line_format", &mut options.line_format, text())?;
        visitor.optional("records_key", &mut options.records_key, text())?;
        visitor
            .or("expand_json", &mut options.expand_json, flag(), false)?
            .omit_if(!options.expand_json);
        visitor.optional("encoding", &mut options.encoding, text())?;
        visitor.optional("topic", &mut options.topic, any_text())?;
        visitor.field("tags", &mut options.tags, tags())?.omit_if(options.tags.is_empty());
        crate::connection::settings(&mut self.bucket, visitor)?;
        let process = integer(0..=u16::MAX.into());
        visitor.or("process", &mut self.process, process, 0)?.omit_if(self.process == 0);
        Ok(())
    }

    fn validate(&self, table: &Table<'_>, _: &Context<'_>) -> Read<()> {
        IngestSpec::validate(self)?;
        self.kafka.as_ref().map_or(Ok(()), |_| kafka::validate(self, table))
    }

    fn reads_kafka(&self) -> bool {
        self.kafka.is_some()
    }

    fn outputs_by_key(&self) -> Vec<(&'static str, &Name)> {
        vec![("logstore", &self.logstore)]
    }

    fn ends(&self) -> (String, Option<String>) {
        let from = self.kafka.as_ref().map_or_else(|| self.paths.join(", "), kafka::describe);
        (from, Some(self.logstore.to_string()))
    }

    fn process(&self) -> Option<usize> {
        self.kafka.is_none().then_some(self.process)
    }

    fn inherit(&mut self, earlier: &[&dyn JobKind]) -> Vec<String> {
        let old = earlier.first().and_then(|old| old.downcast::<Self>()?.kafka.as_ref());
        let is_moved = old.zip(self.kafka.as_ref()).is_some_and(|(a, b)| a.start_at != b.start_at);
        let warning =
            "the new start_at applies only to topics that the job has not started to read";
        Vec::from_iter(is_moved.then(|| warning.to_owned()))
    }

    fn check_edit(&self, earlier: &[&dyn JobKind]) -> Read<()> {
        let old = earlier.first().and_then(|old| old.downcast::<Self>());
        if old.is_some_and(|old| old.kafka.is_some() != self.kafka.is_some()) {
            let key = if self.kafka.is_some() { "kafka" } else { "paths" };
            let message = "a job cannot move between files and Kafka; use a new name";
            return Err(SettingError::new(key, message));
        }
        Ok(())
    }

    fn duplicated_work(&self, other: &dyn JobKind) -> Option<String> {
        let other = other.downcast::<Self>().filter(|other| other.logstore == self.logstore)?;
        if let Some((ours, theirs)) = self.kafka.as_ref().zip(other.kafka.as_ref()) {
            let topic = kafka::shared_topic(ours, theirs)?;
            return Some(format!("reads topic {topic} into {}", self.logstore));
        }
        let theirs = other.paths.iter().map(|path| paths::absolute(&other.directory, path));
        let theirs: Vec<_> = theirs.collect();
        let is_shared = |path: &&String| theirs.contains(&paths::absolute(&self.directory, path));
        Some(format!("reads {} into {}", self.paths.iter().find(is_shared)?, self.logstore))
    }

    fn preview(
        &self,
        job: &Job,
        samples: &mut Samples<'_>,
        notes: &mut Vec<String>,
    ) -> Result<Detail, String> {
        if self.kafka.is_some() {
            return kafka::preview(self, job, samples, notes);
        }
        let mut spec = self.clone();
        let is_skipped = |path: &mut String| samples.offline && path.contains("://");
        notes
            .extend(spec.paths.extract_if(.., is_skipped).map(|url| format!("{url} was not read")));
        if spec.paths.is_empty() {
            return Ok(Detail::Ingest(IngestPreview::default()));
        }
        let sample = spec.sample()?;
        if sample.files == 0 {
            let (paths, directory) = (spec.paths.join(" or "), spec.directory.display());
            notes.push(format!("no file matches {paths} yet; relative paths start at {directory}"));
        }
        notes.extend(sample.notices);
        let added = samples.add(&spec.logstore, Vec::from_iter(sample.batch))?;
        let records = added.iter().flat_map(|batch| lines(batch)).take(RECORDS_SHOWN).collect();
        let (files, bytes, first_file) = (sample.files, sample.bytes, sample.first_file);
        Ok(Detail::Ingest(IngestPreview { files, bytes, first_file, records, kafka: None }))
    }
}

fn patterns() -> ValueType<Vec<String>> {
    let pattern = |item: &Item<'_>| {
        let pattern = item.text()?;
        paths::check(&pattern).map_err(|message| item.error(message))?;
        Ok(pattern)
    };
    read_with(move |item| item.list().iter().map(pattern).collect())
}

fn tags() -> ValueType<Vec<(String, String)>> {
    let tag = |(name, value): (&str, Item<'_>)| Ok((name.into(), value.scalar("text in quotes")?));
    ValueType::new(
        move |item| item.members()?.into_iter().map(tag).collect(),
        |tags: &Vec<(String, String)>| tags.iter().cloned().collect(),
    )
}
