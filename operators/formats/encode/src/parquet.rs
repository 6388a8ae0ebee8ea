//! Parquet, in row groups that keep within a memory budget.
//!
//! Rows are buffered until they fill a page of each column, and compressed pages until they fill a
//! row group.
//! The library writes page headers, the page index and the footer. Its column writers are not used:
//! they spent two fifths of a job's time on dictionaries and statistics, and each holds a codec
//! of its own.

use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as PhysicalType};
use parquet::errors::Result;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};

use crate::settings::{ColumnSpec, ColumnType, Encoding};
use crate::table::Table;

mod codec;
mod column;
mod dictionary;
pub(crate) mod footer;
mod packing;
mod page_index;
mod pieces;
mod plain;

use codec::Codec;
use column::ColumnChunk;
use pieces::Pieces;

const ROW_GROUP_ROWS_MAX: usize = 1 << 20;
/// Pages are cut at about this many rows, or this many bytes in all columns together.
const PAGE_ROWS: usize = 20_000;
const PAGES_BYTES: usize = 2 << 20;

pub(crate) struct ParquetWriter {
    file: SerializedFileWriter<Pieces>,
    /// Rows that are in no page yet.
    buffered: Table,
    /// One for every column, or none.
    chunks: Vec<ColumnChunk>,
    group_rows: usize,
    codec: Codec,
    allows_delta: bool,
    memory_bytes: usize,
    scratch: Vec<u8>,
}

impl ParquetWriter {
    pub fn new(encoding: &Encoding, columns: &[ColumnSpec], memory_bytes: usize) -> Result<Self> {
        let types = columns.iter().map(|it| column_type(it, encoding)).collect::<Result<_>>()?;
        let root = Type::group_type_builder("schema").with_fields(types).build()?;
        Ok(Self {
            file: SerializedFileWriter::new(Pieces::default(), root.into(), Arc::default())?,
            buffered: Table::empty(columns),
            chunks: Vec::new(),
            group_rows: 0,
            codec: Codec::new(encoding)?,
            allows_delta: encoding.parquet.delta,
            memory_bytes,
            scratch: Vec::new(),
        })
    }

    pub fn write(&mut self, table: &Table, out: &mut Vec<Vec<u8>>) -> Result<()> {
        self.buffered.append(table);
        if self.buffered.row_count < PAGE_ROWS
            && self.buffered.bytes() < PAGES_BYTES.min(self.memory_bytes / 8)
        {
            return Ok(());
        }
        self.write_pages(false)?;
        // The rest is for the row group's bytes in the file, and one column's on their way there.
        let held: usize = self.chunks.iter().map(ColumnChunk::memory_bytes).sum();
        if self.group_rows >= ROW_GROUP_ROWS_MAX || held >= self.memory_bytes / 3 {
            self.write_row_group()?;
            // The file writer counts its own position, so its bytes can be taken away.
            out.append(&mut self.file.inner_mut().0);
        }
        Ok(())
    }

    fn write_pages(&mut self, is_last: bool) -> Result<()> {
        let &Table { row_count, ref columns } = &self.buffered;
        if self.chunks.is_empty() {
            let chunk = |cells| ColumnChunk::new(cells, is_last, self.allows_delta);
            self.chunks = columns.iter().map(chunk).collect();
        }
        self.group_rows += row_count;
        self.chunks.iter_mut().zip(columns).try_for_each(|(chunk, cells)| {
            chunk.add_page(cells, row_count, &mut self.codec, &mut self.scratch)
        })?;
        self.buffered.clear();
        Ok(())
    }

    fn write_row_group(&mut self) -> Result<()> {
        self.group_rows = 0;
        let columns = self.file.schema_descr().columns().to_vec();
        self.chunks.iter_mut().for_each(ColumnChunk::end_pages);
        let mut group = self.file.next_row_group()?;
        for (chunk, column) in self.chunks.drain(..).zip(columns) {
            let (bytes, closed) = chunk.close(column, &mut self.codec)?;
            group.append_column(&bytes, closed)?;
        }
        group.close().map(drop)
    }

    pub fn finish(mut self) -> Result<Vec<Vec<u8>>> {
        if self.buffered.row_count > 0 {
            self.write_pages(true)?;
        }
        if self.group_rows > 0 {
            self.write_row_group()?;
        }
        Ok(self.file.into_inner()?.0)
    }
}

fn physical_type(kind: ColumnType) -> PhysicalType {
    match kind {
        ColumnType::String => PhysicalType::BYTE_ARRAY,
        ColumnType::Boolean => PhysicalType::BOOLEAN,
        ColumnType::Int32 => PhysicalType::INT32,
        ColumnType::Int64 | ColumnType::Timestamp => PhysicalType::INT64,
        ColumnType::Float => PhysicalType::FLOAT,
        ColumnType::Double => PhysicalType::DOUBLE,
    }
}

fn column_type(column: &ColumnSpec, encoding: &Encoding) -> Result<TypePtr> {
    let logical = match column.kind {
        ColumnType::String => Some(LogicalType::String),
        ColumnType::Timestamp => Some(LogicalType::timestamp(true, TimeUnit::MICROS)),
        _ => None,
    };
    let physical = physical_type(column.kind);
    let builder = Type::primitive_type_builder(&column.name, physical).with_logical_type(logical);
    builder
        .with_id(encoding.field_id(&column.name))
        .with_repetition(Repetition::OPTIONAL)
        .build()
        .map(Arc::new)
}
