//! Turns records into rows as a shipping job would, to go into a file beside rows that are copied.

use logferry_record::Batch;

use super::{Form, Lacking, LineSplitter, Rows, pick_cells};
use crate::csv::CsvWriter;
use crate::error::EncodeError;
use crate::json;
use crate::schema::Schema;
use crate::settings::{Encoding, Format};
use crate::summary::Encoded;
use crate::table::{Table, for_each_table};

/// Makes rows of one encoding from the records of an earlier file.
pub struct RowEncoder {
    /// Without a header, which the file's own encoder writes.
    encoding: Encoding,
    schema: Option<Schema>,
}

impl RowEncoder {
    /// An encoder of rows for files of `encoding`.
    pub fn new(encoding: &Encoding) -> Self {
        let mut encoding = encoding.clone();
        encoding.csv.header = false;
        let schema = (!encoding.columns.is_empty()).then(|| Schema::new(&encoding));
        Self { encoding, schema }
    }

    /// A row for each record, with null in the columns of what it is `lacking`. `totals` counts the
    /// rows, and the values that did not fit.
    pub fn rows(
        &self,
        batch: &Batch,
        lacking: &[Lacking],
        totals: &mut Encoded,
    ) -> Result<Rows, EncodeError> {
        let mut text = Vec::new();
        match &self.schema {
            None => json::write_records(batch, &self.encoding.json, totals, &mut text),
            Some(schema) => {
                let table = table_of(schema, batch, lacking, totals)?;
                match schema.format {
                    Format::Json => json::write_table(schema, &table, &mut text),
                    Format::Csv => {
                        CsvWriter::new(&self.encoding.csv, &schema.columns)
                            .write(&table, &mut text);
                    }
                    Format::Parquet | Format::Orc => return Ok(Rows(Form::Table(table))),
                }
            }
        }
        let mut splitter = LineSplitter::new(&self.encoding);
        splitter.push(&text).expect("every row that was written has its end");
        Ok(Rows(Form::Lines(splitter.take_lines())))
    }
}

fn table_of(
    schema: &Schema,
    batch: &Batch,
    lacking: &[Lacking],
    totals: &mut Encoded,
) -> Result<Table, EncodeError> {
    let mut whole = Table::empty(&schema.columns);
    for_each_table(schema, batch, totals, |table| {
        whole.append(&table);
        Ok(())
    })?;
    for (column, cells) in schema.columns.iter().zip(&mut whole.columns) {
        let is_null = |row: &Lacking| row.includes(&column.name);
        if column.name.starts_with("__") && lacking.iter().any(is_null) {
            let picks = lacking.iter().enumerate().map(|(row, it)| (!is_null(it)).then_some(row));
            *cells = pick_cells(cells, picks);
        }
    }
    Ok(whole)
}
