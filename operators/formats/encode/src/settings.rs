//! How a job's files are written. These types read the job file's spellings, and are stored in
//! the home in the same ones.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

mod edit;
mod validate;

/// Everything that decides a file's bytes.
#[derive(Serialize, Deserialize, Clone, PartialEq, Debug, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Encoding {
    /// The file format.
    pub format: Format,
    /// The codec.
    pub compression: Compression,
    /// The zstd or gzip level, in place of the default.
    pub level: Option<i32>,
    /// The columns. With none, JSON holds whole records and other formats need an [`Inference`].
    ///
    /// [`Inference`]: crate::Inference
    pub columns: Vec<ColumnSpec>,
    /// The column that keeps, as a JSON object, what the others do not.
    pub rest: Option<String>,
    /// What a value that does not fit its column causes.
    pub on_mismatch: OnMismatch,
    /// Settings of JSON.
    pub json: JsonOptions,
    /// Settings of CSV.
    pub csv: CsvOptions,
    /// Settings of Parquet.
    pub parquet: ParquetOptions,
    /// Settings of ORC.
    #[serde(skip_serializing_if = "OrcOptions::is_default")]
    pub orc: OrcOptions,
    /// For an Iceberg table, its columns in the order of their field ids, which start at one.
    #[serde(skip)]
    pub field_order: Vec<String>,
}

/// Defines an enum whose serde form and display are the job file's word for each variant.
macro_rules! keyword_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Serialize, Deserialize, Clone, Copy, PartialEq, Eq, Debug, Default)]
        pub enum $name {
            $($(#[$meta])* #[serde(rename = $word)] $variant,)+
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $word,)+
                })
            }
        }
    };
}

keyword_enum! {
    /// A file format.
    Format {
        /// JSON Lines.
        #[default]
        Json = "json",
        /// Delimited text.
        Csv = "csv",
        /// Apache Parquet.
        Parquet = "parquet",
        /// Apache ORC.
        Orc = "orc",
    }
}

keyword_enum! {
    /// A codec, with its framing.
    Compression {
        /// No compression.
        #[default]
        None = "none",
        /// Snappy; on text, in Hadoop's block framing.
        Snappy = "snappy",
        /// Zstandard.
        Zstd = "zstd",
        /// Gzip; in ORC, its equivalent zlib.
        Gzip = "gzip",
        /// One raw snappy block for a whole text file.
        SnappyRaw = "snappy-raw",
        /// Text in the framing of snappy's own project.
        SnappyFramed = "snappy-framed",
    }
}

keyword_enum! {
    /// A column's type.
    ColumnType {
        /// UTF-8 text.
        #[default]
        String = "string",
        /// True or false.
        Boolean = "boolean",
        /// A 32-bit integer.
        Int32 = "int32",
        /// A 64-bit integer.
        Int64 = "int64",
        /// A 32-bit floating-point number.
        Float = "float",
        /// A 64-bit floating-point number.
        Double = "double",
        /// An instant, in microseconds.
        Timestamp = "timestamp",
    }
}

keyword_enum! {
    /// What a value that does not fit its column causes.
    OnMismatch {
        /// The column holds null, and the misfit is counted.
        #[default]
        Null = "null",
        /// The file is not written.
        Fail = "fail",
    }
}

keyword_enum! {
    /// The ORC type of a timestamp column.
    OrcTimestamp {
        /// `timestamp with local time zone`, which is the same instant in every reader's zone.
        #[default]
        Instant = "instant",
        /// `timestamp`, which has no zone and which every reader has. It holds the time in UTC.
        Plain = "plain",
    }
}

impl Format {
    /// Whether files are text, which is compressed as a whole.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Json | Self::Csv)
    }
}

/// One column. It is read from a bare name, which is a string, or from `{ name, type }`.
#[derive(Serialize, Clone, PartialEq, Eq, Debug)]
pub struct ColumnSpec {
    /// The column's name, which is also its field's.
    pub name: String,
    /// Its type.
    #[serde(rename = "type")]
    pub kind: ColumnType,
}

impl ColumnSpec {
    /// The column `name`, of type `kind`.
    pub fn new(name: impl Into<String>, kind: ColumnType) -> Self {
        Self { name: name.into(), kind }
    }
}

impl<'de> Deserialize<'de> for ColumnSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Spelled {
            name: String,
            #[serde(rename = "type", default)]
            kind: ColumnType,
        }

        // An untagged enum would hide which key or type was misspelt.
        struct NameOrTable;

        impl<'de> Visitor<'de> for NameOrTable {
            type Value = ColumnSpec;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(r#"a column, such as "path" or { name = "status", type = "int32" }"#)
            }

            fn visit_str<E>(self, name: &str) -> Result<ColumnSpec, E> {
                Ok(ColumnSpec::new(name, ColumnType::String))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<ColumnSpec, A::Error> {
                let Spelled { name, kind } = Spelled::deserialize(MapAccessDeserializer::new(map))?;
                Ok(ColumnSpec { name, kind })
            }
        }

        deserializer.deserialize_any(NameOrTable)
    }
}

/// What a JSON line holds beside the record's fields.
#[derive(Serialize, Deserialize, Clone, PartialEq, Eq, Debug)]
#[serde(default, deny_unknown_fields)]
pub struct JsonOptions {
    /// `__time__`, `__topic__` and `__source__`.
    pub metadata: bool,
    /// `__tag__:NAME` for each tag.
    pub tags: bool,
    /// `__time_ns_part__`, when it is not zero.
    pub nanos: bool,
}

impl Default for JsonOptions {
    fn default() -> Self {
        Self { metadata: true, tags: false, nanos: false }
    }
}

/// The CSV dialect.
#[derive(Serialize, Deserialize, Clone, PartialEq, Eq, Debug)]
#[serde(default, deny_unknown_fields)]
pub struct CsvOptions {
    /// Whether each file starts with the column names.
    pub header: bool,
    /// The one character between values.
    pub delimiter: String,
    /// The one character around a value that needs it. If empty, `"` is used only where a value
    /// would otherwise break its row.
    pub quote: String,
    /// What stands for null.
    pub null: String,
    /// Whether text that a spreadsheet would run as a formula gets a leading `'`.
    pub spreadsheet: bool,
}

impl Default for CsvOptions {
    fn default() -> Self {
        let (delimiter, quote) = (",".to_owned(), "\"".to_owned());
        Self { header: false, delimiter, quote, null: String::new(), spreadsheet: false }
    }
}

/// Settings of Parquet.
#[derive(Serialize, Deserialize, Clone, PartialEq, Eq, Debug, Default)]
#[serde(default, deny_unknown_fields)]
pub struct ParquetOptions {
    /// Whether to use the delta encodings, which are smaller but which older readers lack.
    pub delta: bool,
}

/// Settings of ORC.
#[derive(Serialize, Deserialize, Clone, PartialEq, Eq, Debug, Default)]
#[serde(default, deny_unknown_fields)]
pub struct OrcOptions {
    /// The type of timestamp columns.
    pub timestamp: OrcTimestamp,
}

impl OrcOptions {
    /// Whether none is set.
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// Readers hold a raw snappy block whole, and JSON can be many times the raw size.
const RAW_SNAPPY_BYTES_MAX: u64 = 256 << 20;

impl Encoding {
    /// The end of a file's name, by which readers recognise its format and codec.
    pub fn suffix(&self) -> String {
        let codec = match (self.compression, self.format) {
            (Compression::None, _) => "",
            (Compression::Snappy | Compression::SnappyRaw, _) => ".snappy",
            (Compression::SnappyFramed, _) => ".sz",
            (Compression::Gzip, Format::Orc) => ".zlib",
            (Compression::Gzip, _) => ".gz",
            (Compression::Zstd, Format::Json | Format::Csv) => ".zst",
            (Compression::Zstd, _) => ".zstd",
        };
        let format = self.format;
        if format.is_text() { format!(".{format}{codec}") } else { format!("{codec}.{format}") }
    }

    /// The media type of the file as it is stored, compression included.
    pub fn content_type(&self) -> &'static str {
        match (self.format, self.compression) {
            (Format::Parquet, _) => "application/vnd.apache.parquet",
            (Format::Json, Compression::None) => "application/x-ndjson",
            (Format::Csv, Compression::None) => "text/csv; charset=utf-8",
            (Format::Json | Format::Csv, Compression::Gzip) => "application/gzip",
            (Format::Json | Format::Csv, Compression::Zstd) => "application/zstd",
            (_, Compression::SnappyFramed) => "application/x-snappy-framed",
            _ => "application/octet-stream",
        }
    }

    /// Whether columns must be inferred before anything can be encoded.
    pub fn needs_inference(&self) -> bool {
        self.format != Format::Json && self.columns.is_empty()
    }

    /// The largest `size` that the codec can take, if it has a limit.
    pub fn raw_bytes_max(&self) -> Option<u64> {
        (self.compression == Compression::SnappyRaw).then_some(RAW_SNAPPY_BYTES_MAX)
    }

    /// The columns in file order: `columns`, then `rest` unless they already give it a place.
    pub fn file_columns(&self) -> Vec<ColumnSpec> {
        let listed = |name: &&String| self.columns.iter().any(|column| column.name == **name);
        let rest = self.rest.iter().filter(|name| !self.columns.is_empty() && !listed(name));
        let rest = rest.map(|name| ColumnSpec::new(name, ColumnType::String));
        self.columns.iter().cloned().chain(rest).collect()
    }

    /// The id by which an Iceberg table knows the column `name`.
    pub fn field_id(&self, name: &str) -> Option<i32> {
        self.field_order.iter().position(|it| it == name).map(|index| index as i32 + 1)
    }

    /// The level in effect. Each default is the fastest that costs little in size.
    pub(crate) fn codec_level(&self) -> i32 {
        self.level.unwrap_or(if self.compression == Compression::Zstd { 1 } else { 2 })
    }
}
