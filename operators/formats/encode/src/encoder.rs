//! Turns the batches of one file into its bytes.

use logferry_record::{Batch, SettingError};

use crate::csv::CsvWriter;
use crate::digest::Digest;
use crate::error::EncodeError;
use crate::json;
use crate::orc::OrcWriter;
use crate::parquet::ParquetWriter;
use crate::rows::{Form, Rows};
use crate::schema::Schema;
use crate::settings::{Encoding, Format, JsonOptions};
use crate::summary::Encoded;
use crate::table::for_each_table;

/// Keeps what is buffered for one column within the 32-bit offsets of the formats.
const MEMORY_BYTES_MAX: usize = 1 << 30;

/// Writes one file. After an error it is of no further use.
pub struct Encoder {
    output: Output,
    digest: Digest,
    totals: Encoded,
}

enum Output {
    /// Whole records, as JSON.
    Records(JsonOptions),
    Columns {
        schema: Box<Schema>,
        writer: Writer,
    },
}

enum Writer {
    Json,
    Csv(CsvWriter),
    Parquet(Box<ParquetWriter>),
    Orc(Box<OrcWriter>),
}

impl Encoder {
    /// An encoder that buffers about `memory_bytes` at most, beside the batch in hand.
    pub fn new(encoding: &Encoding, memory_bytes: usize) -> Result<Self, EncodeError> {
        encoding.validate()?;
        if encoding.needs_inference() {
            return Err(SettingError::new("columns", "none are listed or inferred yet").into());
        }
        let (digest, totals) = (Digest::new(encoding), Encoded::default());
        if encoding.columns.is_empty() {
            return Ok(Self { output: Output::Records(encoding.json.clone()), digest, totals });
        }
        let schema = Box::new(Schema::new(encoding));
        let (columns, memory_bytes) = (&schema.columns, memory_bytes.min(MEMORY_BYTES_MAX));
        let writer = match encoding.format {
            Format::Json => Writer::Json,
            Format::Csv => Writer::Csv(CsvWriter::new(&encoding.csv, columns)),
            Format::Parquet => {
                Writer::Parquet(Box::new(ParquetWriter::new(encoding, columns, memory_bytes)?))
            }
            Format::Orc => Writer::Orc(Box::new(OrcWriter::new(encoding, columns, memory_bytes))),
        };
        Ok(Self { output: Output::Columns { schema, writer }, digest, totals })
    }

    /// Whether the field `key` is needed. Batches may leave out the others.
    pub fn wants(&self, key: &str) -> bool {
        match &self.output {
            Output::Records(_) => true,
            Output::Columns { schema, .. } => schema.wants(key),
        }
    }

    /// Adds the records of `batch`, and returns the file's next pieces, which may be none.
    pub fn push(&mut self, batch: &Batch) -> Result<Vec<Vec<u8>>, EncodeError> {
        let (mut pieces, mut out) = (Vec::new(), Vec::new());
        match &mut self.output {
            Output::Records(options) => {
                json::write_records(batch, options, &mut self.totals, &mut out);
            }
            Output::Columns { schema, writer } => {
                for_each_table(schema, batch, &mut self.totals, |table| {
                    self.digest.add_table(&table);
                    match writer {
                        Writer::Json => json::write_table(schema, &table, &mut out),
                        Writer::Csv(csv) => csv.write(&table, &mut out),
                        Writer::Parquet(parquet) => parquet.write(&table, &mut pieces)?,
                        Writer::Orc(orc) => orc.write(&table, &mut out)?,
                    }
                    Ok(())
                })?;
            }
        }
        self.digest.add_bytes(&out);
        Ok(followed_by(pieces, out))
    }

    /// Adds rows that have this file's format and columns, as they are.
    pub fn push_rows(&mut self, rows: &Rows) -> Result<Vec<Vec<u8>>, EncodeError> {
        let (mut pieces, mut out) = (Vec::new(), Vec::new());
        let writer = match &mut self.output {
            Output::Records(_) => &mut Writer::Json,
            Output::Columns { writer, .. } => writer,
        };
        match (&rows.0, writer) {
            (Form::Lines(lines), Writer::Json) => out.extend_from_slice(lines.text()),
            (Form::Lines(lines), Writer::Csv(csv)) => {
                csv.write_header(&mut out);
                out.extend_from_slice(lines.text());
            }
            (Form::Table(table), Writer::Parquet(parquet)) => parquet.write(table, &mut pieces)?,
            (Form::Table(table), Writer::Orc(orc)) => orc.write(table, &mut out)?,
            _ => unreachable!("the rows have the file's format"),
        }
        match &rows.0 {
            Form::Lines(_) => self.digest.add_bytes(&out),
            Form::Table(table) => self.digest.add_table(table),
        }
        self.totals.rows += rows.count() as u64;
        Ok(followed_by(pieces, out))
    }

    /// Returns the file's last pieces, and what went into it.
    pub fn finish(mut self) -> Result<(Vec<Vec<u8>>, Encoded), EncodeError> {
        let (mut pieces, mut out) = (Vec::new(), Vec::new());
        if let Output::Columns { writer, .. } = self.output {
            match writer {
                Writer::Json => {}
                Writer::Csv(mut csv) => csv.write_header(&mut out),
                Writer::Parquet(parquet) => pieces = parquet.finish()?,
                Writer::Orc(orc) => out = orc.finish()?,
            }
        }
        self.digest.add_bytes(&out);
        self.totals.digest = self.digest.finish();
        Ok((followed_by(pieces, out), self.totals))
    }
}

fn followed_by(mut pieces: Vec<Vec<u8>>, last: Vec<u8>) -> Vec<Vec<u8>> {
    pieces.extend((!last.is_empty()).then_some(last));
    pieces
}
