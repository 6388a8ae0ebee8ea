//! Refuses settings that would make files which readers cannot open, or would misread.

use foldhash::{HashMap, HashMapExt};
use logferry_record::{SettingError, reserved};

use super::{ColumnType, Compression, CsvOptions, Encoding, Format};
use crate::metadata::Metadata;

/// Limits on a job from the API. An inferred schema is within them.
const API_COLUMNS_MAX: usize = 2000;
const API_NAME_BYTES_MAX: usize = 255;
const API_NULL_ROW_BYTES_MAX: usize = 4096;

fn refuse(key: &str, message: impl Into<String>) -> Result<(), SettingError> {
    Err(SettingError::new(key, message))
}

impl Encoding {
    /// Checks that the settings make sense together.
    pub fn validate(&self) -> Result<(), SettingError> {
        self.validate_codec()?;
        self.validate_rest()?;
        self.validate_columns()?;
        match self.format {
            Format::Csv => self.csv.validate(),
            Format::Json if !self.columns.is_empty() && self.json.tags => {
                refuse("json.tags", "with `columns`, list each tag there as \"__tag__:NAME\"")
            }
            Format::Json if !self.columns.is_empty() && self.json.nanos => {
                refuse("json.nanos", "with `columns`, list \"__time_ns_part__\" there")
            }
            _ => Ok(()),
        }
    }

    /// Refuses settings with which a caller of the API could make a few records take gigabytes.
    pub fn check_api_limits(&self) -> Result<(), SettingError> {
        let advice = "for a job made through the API or the console";
        if self.columns.len() > API_COLUMNS_MAX {
            return refuse("columns", format!("the limit is {API_COLUMNS_MAX} columns {advice}"));
        }
        if self.file_columns().iter().any(|column| column.name.len() > API_NAME_BYTES_MAX) {
            return refuse(
                "columns",
                format!("the limit is {API_NAME_BYTES_MAX} bytes a name {advice}"),
            );
        }
        // Columns that are still to be inferred may be many.
        let columns =
            if self.columns.is_empty() { API_COLUMNS_MAX / 2 } else { self.columns.len() };
        if self.format == Format::Csv && columns * self.csv.null.len() > API_NULL_ROW_BYTES_MAX {
            let limit = API_NULL_ROW_BYTES_MAX / columns;
            return refuse(
                "csv.null",
                format!("with these columns the limit is {limit} bytes {advice}"),
            );
        }
        Ok(())
    }

    pub(crate) fn validate_codec(&self) -> Result<(), SettingError> {
        let Self { format, compression, .. } = self;
        let framing = matches!(compression, Compression::SnappyRaw | Compression::SnappyFramed);
        if framing && !format.is_text() {
            let message = format!("{compression} is for json and csv; {format} takes \"snappy\"");
            return refuse("compression", message);
        }
        let Some(level) = self.level else { return Ok(()) };
        let highest = match compression {
            // Higher levels take hundreds of megabytes for each open file.
            Compression::Zstd => 19,
            Compression::Gzip => 9,
            _ => {
                let fix = "remove it, or use zstd or gzip";
                return refuse("level", format!("compression \"{compression}\" has none; {fix}"));
            }
        };
        if !(1..=highest).contains(&level) {
            return refuse("level", format!("{compression} takes 1 to {highest}, not {level}"));
        }
        Ok(())
    }

    fn validate_rest(&self) -> Result<(), SettingError> {
        let Some(rest) = &self.rest else { return Ok(()) };
        if rest.is_empty() || Metadata::named(rest).is_some() {
            return refuse("rest", format!("\"{rest}\" cannot name this column; try \"_rest\""));
        }
        match self.columns.iter().find(|column| column.name == *rest) {
            Some(column) if column.kind != ColumnType::String => {
                let kind = column.kind;
                refuse("rest", format!("`{rest}` is already a column of type {kind}; rename one"))
            }
            _ => Ok(()),
        }
    }

    fn validate_columns(&self) -> Result<(), SettingError> {
        let columns = self.file_columns();
        let mut seen = HashMap::with_capacity(columns.len());
        for column in &columns {
            let name = &column.name;
            if name.is_empty() {
                return refuse("columns", "a column's name cannot be empty");
            }
            if name == reserved::TIME
                && matches!(column.kind, ColumnType::Boolean | ColumnType::Float)
            {
                let fix = "use timestamp, int64 or string";
                return refuse("columns", format!("`{name}` is no {}; {fix}", column.kind));
            }
            let folded = if self.format.is_text() { name.clone() } else { name.to_lowercase() };
            match seen.insert(folded, name) {
                None => {}
                Some(other) if other == name => {
                    return refuse("columns", format!("`{name}` is listed twice; remove one"));
                }
                Some(other) => {
                    let message = format!(
                        "`{other}` and `{name}` differ only in case, so Hive, Spark and Athena \
                         could not open the table; remove one, and set `rest` to keep its values"
                    );
                    return refuse("columns", message);
                }
            }
        }
        Ok(())
    }
}

impl CsvOptions {
    fn validate(&self) -> Result<(), SettingError> {
        let is_mark = |text: &str| match text.as_bytes() {
            [byte] => !byte.is_ascii_alphanumeric() && !b"\r\n".contains(byte),
            _ => false,
        };
        let rule = "must be one ASCII character, and not a letter, digit or line break";
        if !is_mark(&self.delimiter) {
            let tab = r#"a tab is "\t", in double quotes"#;
            return refuse("csv.delimiter", format!("{rule}; {tab}"));
        }
        let quote = if self.quote.is_empty() { "\"" } else { &self.quote };
        if !is_mark(quote) {
            return refuse("csv.quote", rule);
        }
        if quote == self.delimiter {
            return refuse("csv.quote", "must differ from the delimiter");
        }
        if [&self.delimiter, quote, "\r", "\n"].iter().any(|mark| self.null.contains(mark)) {
            return refuse("csv.null", "cannot hold the delimiter, the quote or a line break");
        }
        Ok(())
    }
}
