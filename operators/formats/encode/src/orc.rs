//! ORC with flat columns, in stripes that keep within a memory budget.
//!
//! The writer of `orc-rust` stores some ordinary integers wrongly and writes no statistics, so
//! only its message types are used. A file is `ORC`, the stripes, the stripes' statistics, the
//! footer, the postscript and that one's length. A stripe is its row index, its streams and a footer.

use std::io;
use std::mem;

use orc_rust::proto::{self, r#type::Kind};
use prost::Message;

use crate::settings::{ColumnSpec, ColumnType, Encoding, OrcTimestamp};
use crate::table::Table;

mod chunks;
mod column;
mod index;
mod rle;
mod statistics;

use chunks::{CHUNK_BYTES, Chunker};
use index::{GROUP_ROWS, Stream};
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
            types: types(columns, encoding.orc.timestamp),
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
        let (start, groups) = (out.len(), index::row_groups(row_count));
        let mut col_stats = vec![statistics::of_rows(row_count as u64)];
        let (mut index_bytes, mut data_streams) = (Vec::new(), Vec::new());
        let mut write_index = |chunker: &mut Chunker, id, entry| -> io::Result<()> {
            let index = proto::RowIndex { entry }.encode_to_vec();
            let length = chunker.write(&index, &mut index_bytes)?;
            footer.streams.push(stream(proto::stream::Kind::RowIndex, id, length));
            Ok(())
        };
        let root = groups.iter().map(|rows| proto::RowIndexEntry {
            positions: Vec::new(),
            statistics: Some(statistics::of_rows(rows.len() as u64)),
        });
        write_index(&mut self.chunker, 0, root.collect())?;
        for ((id, cells), total) in (1..).zip(columns).zip(&mut self.totals) {
            let mut entries = vec![proto::RowIndexEntry::default(); groups.len()];
            let mut write_stream = |Stream { kind, bytes, starts }: Stream<'_>| {
                data_streams.push(stream(kind, id, self.chunker.write(bytes, out)?));
                for (start, entry) in starts.iter().zip(&mut entries) {
                    start.write(&mut entry.positions, |byte, to| self.chunker.locate(byte, to));
                }
                Ok(())
            };
            let values = index::value_groups(&cells, &groups);
            let (encoding, bounds) = column::write(&cells, &groups, &values, &mut write_stream)?;
            footer.columns.push(encoding);
            let mut of_stripe = Statistics::default();
            for (group, bounds) in bounds.into_iter().enumerate() {
                let (values, rows) = (values[group].clone(), groups[group].len());
                let statistics = Statistics::of(&cells.values, values, rows, bounds);
                entries[group].statistics = Some(statistics.message(cells.kind));
                of_stripe.merge(statistics);
            }
            write_index(&mut self.chunker, id, entries)?;
            col_stats.push(of_stripe.message(cells.kind));
            total.merge(of_stripe);
        }
        let (index_length, data_length) = (index_bytes.len() as u64, (out.len() - start) as u64);
        // The index comes first, though it is known last.
        out.splice(start..start, index_bytes);
        footer.streams.extend(data_streams);
        let footer_length = self.chunker.write(&footer.encode_to_vec(), out)?;
        self.stripes.push(proto::StripeInformation {
            offset: Some(self.position),
            index_length: Some(index_length),
            data_length: Some(data_length),
            footer_length: Some(footer_length),
            number_of_rows: Some(row_count as u64),
            ..Default::default()
        });
        self.position += index_length + data_length + footer_length;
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
            row_index_stride: Some(GROUP_ROWS as u32),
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

fn stream(kind: proto::stream::Kind, column: u32, length: u64) -> proto::Stream {
    proto::Stream { kind: Some(kind as _), column: Some(column), length: Some(length) }
}

/// The root struct, then its columns.
fn types(columns: &[ColumnSpec], timestamp: OrcTimestamp) -> Vec<proto::Type> {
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
        // A wall-clock time, here that of UTC, which readers take to be in their own zone.
        ColumnType::Timestamp if timestamp == OrcTimestamp::Plain => of(Kind::Timestamp),
        // Spark has no name for the instant type, and takes one from this attribute.
        ColumnType::Timestamp => {
            let key = Some("spark.sql.catalyst.type".to_owned());
            let attributes = vec![proto::StringPair { key, value: Some("timestamp".to_owned()) }];
            proto::Type { attributes, ..of(Kind::TimestampInstant) }
        }
    });
    [root].into_iter().chain(columns).collect()
}
