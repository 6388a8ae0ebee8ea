//! The part of a preview that depends on the job's kind. These are the fields of `check --json`.

use logferry_encode::ColumnSpec;
use logferry_record::RuleCounts;
use serde::Serialize;

/// What a job does with a sample.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Detail {
    /// Of `[[ingest]]`.
    Ingest(IngestPreview),
    /// Of `[[etl]]`.
    Etl(EtlPreview),
    /// Of `[[ship]]`.
    Ship(ShipPreview),
}

/// What an ingest job finds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct IngestPreview {
    /// How many files match.
    pub files: u64,
    /// Their size before decompression.
    pub bytes: u64,
    /// The file that the records are from.
    pub first_file: Option<String>,
    /// Its first records, each a line of JSON.
    pub records: Vec<String>,
    /// What it finds in place of files, if it reads Kafka.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kafka: Option<KafkaPreview>,
}

/// The topics of an ingest job. It is empty if Kafka is not contacted.
#[derive(Clone, Debug, Default, Serialize)]
pub struct KafkaPreview {
    /// How many partitions they have.
    pub partitions: u64,
    /// How many messages they have from `start_at` on.
    pub messages: u64,
}

/// What an ETL job makes of a sample. It is empty if a function outside the process is not called.
#[derive(Clone, Debug, Default, Serialize)]
pub struct EtlPreview {
    /// How many records went in.
    pub sampled: u64,
    /// How many came out.
    pub returned: u64,
    /// On how many the function failed.
    pub failed: u64,
    /// The first few, and then the first that fails.
    pub examples: Vec<Example>,
    /// The first lines that the function logged.
    pub log: Vec<String>,
    /// What the rules of `mask` and `fields` found.
    pub rules: RuleCounts,
    /// The fields and metadata that come out, and that masking does not cover.
    pub unmasked: Vec<String>,
}

/// One record through the function. Records are lines of JSON.
#[derive(Clone, Debug, Serialize)]
pub struct Example {
    /// What went in.
    pub before: String,
    /// What came out, which may be nothing.
    pub after: Vec<String>,
    /// Why the function failed on it.
    pub failure: Option<String>,
}

/// What a shipping job would write.
#[derive(Clone, Debug, Serialize)]
pub struct ShipPreview {
    /// The bucket's URL.
    pub bucket: String,
    /// The keys of the first objects, if the sample arrived now.
    pub keys: Vec<String>,
    /// The columns in file order. JSON of whole records has none.
    pub columns: Vec<ColumnSpec>,
    /// Whether they are inferred rather than given.
    pub inferred: bool,
    /// The names above `rows`.
    pub header: Vec<String>,
    /// The first rows' values as text, or null.
    pub rows: Vec<Vec<Option<String>>>,
}
