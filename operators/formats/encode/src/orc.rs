//! ORC with flat columns, in stripes that keep within a memory budget.
//!
//! The writer of `orc-rust` stores some ordinary integers wrongly and writes no statistics, so
//! only its message types are used. A file is `ORC`, the stripes, the stripes' statistics, the
//! footer, the postscript and that one's length. There are no row indexes.

use std::io;
use std::mem;

use orc_rust::proto::{self, r#type::Kind};
use prost::Message;

use crate::settings::{ColumnSpec, ColumnType, Encoding};
use crate::table::Table;

mod chunks;
mod column;
mod rle;
mod statistics;

use chunks::{CHUNK_BYTES, Chunker};
use statistics::Statistics;

const MAGIC: &str = "ORC";
const STRIPE_ROWS_MAX: usize = 1 << 20;
/// Tells readers that statistics of strings and timestamps can be trusted.
const WRITER_VERSION: u32 = 6;
/// No writer that ORC has a number for.
const UNREGISTERED_WRITER: u32 = u32::MAX;

pub(crate) struct OrcWriter {
    types: Vec<proto::Type>,
    chunker: Chunker,
    buffered: Table,
    stripe_bytes_max: usize,
    /// The bytes written so far.
    position: u64,
    stripes: Vec<proto::StripeInformation>,
    /// The encoded statistics of the stripes so far. Joined, they are one `Metadata` message.
    metadata: Vec<u8>,
    totals: Vec<Statistics>,
}

impl OrcWriter {
    pub fn new(encoding: &Encoding, columns: &[ColumnSpec], memory_bytes: usize) -> Self {
        Self {
            types: types(columns),
            chunker: Chunker::new(encoding),
            buffered: Table::empty(columns),
            // The remainder is for buffers that have doubled, a dictionary, and the stripe's bytes.
            stripe_bytes_max: memory_bytes / 5 * 2,
            position: 0,
            stripes: Vec::new(),
            metadata: Vec::new(),
            totals: columns.iter().map(|_| Statistics::default()).collect(),
        }
    }

    pub fn write(&mut self, table: &Table, out: &mut Vec<u8>) -> io::Result<()> {
        self.buffered.append(table);
        if self.buffered.row_count >= STRIPE_ROWS_MAX
            || self.buffered.bytes() >= self.stripe_bytes_max
        {
            self.write_stripe(out)?;
        }
        Ok(())
    }

    fn write_magic(&mut self, out: &mut Vec<u8>) {
        if self.position == 0 {
            out.extend_from_slice(MAGIC.as_bytes());
            self.position = MAGIC.len() as u64;
        }
    }

    fn write_stripe(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.write_magic(out);
        let Table { row_count, columns } = self.buffered.take();
        let mut footer = proto::StripeFooter {
            columns: vec![column::direct()],
            writer_timezone: Some("GMT".to_owned()),
            ..Default::default()
        };
        let mut col_stats = vec![statistics::of_rows(row_count as u64)];
        for ((id, cells), total) in (1..).zip(columns).zip(&mut self.totals) {
            let mut write_stream = |kind: proto::stream::Kind, bytes: &[u8]| {
                let length = Some(self.chunker.write(bytes, out)?);
                footer.streams.push(proto::Stream {
                    kind: Some(kind as _),
                    column: Some(id),
                    length,
                });
                Ok(())
            };
            footer.columns.push(column::write(&cells, row_count, &mut write_stream)?);
            let statistics = Statistics::of(&cells, row_count);
            col_stats.push(statistics.message(cells.kind));
            total.merge(statistics);
        }
        let data_length = footer.streams.iter().map(proto::Stream::length).sum();
        let footer_length = self.chunker.write(&footer.encode_to_vec(), out)?;
        self.stripes.push(proto::StripeInformation {
            offset: Some(self.position),
            index_length: Some(0),
            data_length: Some(data_length),
            footer_length: Some(footer_length),
            number_of_rows: Some(row_count as u64),
            ..Default::default()
        });
        self.position += data_length + footer_length;
        let stripe_stats = vec![proto::StripeStatistics { col_stats }];
        self.metadata.extend(proto::Metadata { stripe_stats }.encode_to_vec());
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        self.write_magic(&mut out);
        if self.buffered.row_count > 0 {
            self.write_stripe(&mut out)?;
        }
        let rows = self.stripes.iter().map(proto::StripeInformation::number_of_rows).sum();
        let columns = self.totals.iter().zip(&self.buffered.columns);
        let columns = columns.map(|(total, cells)| total.message(cells.kind));
        let footer = proto::Footer {
            header_length: Some(MAGIC.len() as u64),
            content_length: Some(self.position),
            stripes: mem::take(&mut self.stripes),
            types: mem::take(&mut self.types),
            number_of_rows: Some(rows),
            statistics: [statistics::of_rows(rows)].into_iter().chain(columns).collect(),
            row_index_stride: Some(0),
            writer: Some(UNREGISTERED_WRITER),
            calendar: Some(proto::CalendarKind::ProlepticGregorian as _),
            software_version: Some(concat!("logferry ", env!("CARGO_PKG_VERSION")).to_owned()),
            ..Default::default()
        };
        let metadata_length = Some(self.chunker.write(&self.metadata, &mut out)?);
        let footer_length = Some(self.chunker.write(&footer.encode_to_vec(), &mut out)?);
        let postscript = proto::PostScript {
            footer_length,
            compression: Some(self.chunker.kind as _),
            compression_block_size: Some(CHUNK_BYTES as u64),
            version: vec![0, 12],
            metadata_length,
            writer_version: Some(WRITER_VERSION),
            magic: Some(MAGIC.to_owned()),
            ..Default::default()
        };
        out.extend(postscript.encode_to_vec());
        out.push(postscript.encoded_len() as u8);
        Ok(out)
    }
}

/// The root struct, then its columns.
fn types(columns: &[ColumnSpec]) -> Vec<proto::Type> {
    let of = |kind: Kind| proto::Type { kind: Some(kind as _), ..Default::default() };
    let root = proto::Type {
        subtypes: (1..=columns.len() as u32).collect(),
        field_names: columns.iter().map(|column| column.name.clone()).collect(),
        ..of(Kind::Struct)
    };
    let columns = columns.iter().map(|column| match column.kind {
        ColumnType::String => of(Kind::String),
        ColumnType::Boolean => of(Kind::Boolean),
        ColumnType::Int32 => of(Kind::Int),
        ColumnType::Int64 => of(Kind::Long),
        ColumnType::Float => of(Kind::Float),
        ColumnType::Double => of(Kind::Double),
        // ORC's plain timestamp is a wall-clock time, which readers move to their own zone.
        // Spark has no name for the instant type, and takes one from this attribute.
        ColumnType::Timestamp => {
            let key = Some("spark.sql.catalyst.type".to_owned());
            let attributes = vec![proto::StringPair { key, value: Some("timestamp".to_owned()) }];
            proto::Type { attributes, ..of(Kind::TimestampInstant) }
        }
    });
    [root].into_iter().chain(columns).collect()
}
