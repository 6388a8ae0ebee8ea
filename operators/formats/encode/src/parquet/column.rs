//! One column of one row group: its compressed pages, which wait for the group's end.

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder, PageEncodingStats};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::codec::{Codec, Search};
use super::dictionary::Dictionary;
use super::page_index::{BOUND_BYTES_MAX, PageBounds};
use super::{packing, plain};
use crate::bounds::Bounds;
use crate::settings::ColumnType;
use crate::table::ColumnValues;

pub(super) struct ColumnChunk {
    kind: ColumnType,
    allows_delta: bool,
    dictionary: Option<Dictionary>,
    /// Chosen by the first large page, where values hardly repeat.
    search: Option<Search>,
    pages: Vec<CompressedPage>,
    page_bytes: usize,
    rows: u64,
    nulls: u64,
    bounds: Bounds,
    page_bounds: PageBounds,
}

impl ColumnChunk {
    /// A chunk whose first page will be `cells`; `is_whole` if that will be its only one.
    pub fn new(cells: &ColumnValues, is_whole: bool, allows_delta: bool) -> Self {
        let is_delta = allows_delta && plain::is_integer(cells.kind);
        Self {
            kind: cells.kind,
            allows_delta,
            dictionary: if is_delta { None } else { Dictionary::for_column(cells, is_whole) },
            search: None,
            pages: Vec::new(),
            page_bytes: 0,
            rows: 0,
            nulls: 0,
            bounds: Bounds::default(),
            page_bounds: PageBounds::new(cells.kind),
        }
    }

    pub fn add_page(
        &mut self,
        cells: &ColumnValues,
        row_count: usize,
        codec: &mut Codec,
        scratch: &mut Vec<u8>,
    ) -> Result<()> {
        scratch.clear();
        packing::presence(cells, row_count, scratch);
        let (encoding, bounds) = match self.dictionary.as_mut().filter(|it| !it.is_closed) {
            Some(dictionary) => {
                let (ids, bounds) = dictionary.add(cells);
                let width = packing::bit_width(dictionary.len.saturating_sub(1).max(1).into());
                scratch.push(width as u8);
                packing::hybrid(&ids, width, scratch);
                (Encoding::RLE_DICTIONARY, bounds)
            }
            None => (plain::write(cells, self.allows_delta, scratch), Bounds::of(&cells.values)),
        };
        let nulls = row_count - cells.value_count();
        self.page_bounds.add(&bounds, row_count, nulls);
        self.bounds.merge(bounds);
        self.rows += row_count as u64;
        self.nulls += nulls as u64;
        if self.search.is_none() && self.dictionary.is_none() && self.kind == ColumnType::String {
            self.search = codec.choose_search(scratch)?;
        }
        let buf = codec.compress(scratch, self.search.unwrap_or_default())?;
        self.page_bytes += buf.len() + size_of::<CompressedPage>();
        let page = Page::DataPage {
            buf,
            num_values: row_count as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.pages.push(CompressedPage::new(page, scratch.len()));
        Ok(())
    }

    /// Frees what only further pages would need.
    pub fn end_pages(&mut self) {
        self.dictionary.iter_mut().for_each(Dictionary::close);
    }

    pub fn memory_bytes(&self) -> usize {
        self.page_bytes + self.dictionary.as_ref().map_or(0, Dictionary::memory_bytes)
    }

    /// The chunk's bytes, and what the footer says of them.
    pub fn close(
        self,
        column: ColumnDescPtr,
        codec: &mut Codec,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        let mut metadata = ColumnChunkMetaData::builder(column)
            .set_compression(codec.name())
            .set_num_values(self.rows as i64)
            .set_statistics(self.statistics());
        let dictionary = self.dictionary.map(|Dictionary { page, len: num_values, .. }| {
            let (buf, encoding) = (codec.compress(&page, Search::Usual)?, Encoding::PLAIN);
            let stored = Page::DictionaryPage { buf, num_values, encoding, is_sorted: false };
            Ok::<_, std::io::Error>(CompressedPage::new(stored, page.len()))
        });
        let dictionary = dictionary.transpose()?;
        let dictionary_bytes =
            dictionary.as_ref().map_or(0, |it| it.data().len() + size_of_val(it));
        let mut sink = TrackedWrite::new(Vec::with_capacity(self.page_bytes + dictionary_bytes));
        let (mut writer, mut plain_bytes) = (SerializedPageWriter::new(&mut sink), 0);
        let mut kinds: Vec<PageEncodingStats> = Vec::new();
        let mut write = |page: CompressedPage| -> Result<i64> {
            let (page_type, encoding) = (page.page_type(), page.encoding());
            match kinds.iter_mut().find(|it| (it.page_type, it.encoding) == (page_type, encoding)) {
                Some(kind) => kind.count += 1,
                None => kinds.push(PageEncodingStats { page_type, encoding, count: 1 }),
            }
            let written = writer.write_page(page)?;
            plain_bytes += written.uncompressed_size as i64;
            Ok(written.bytes_written as i64)
        };
        let (mut offsets, mut offset) = (OffsetIndexBuilder::new(), 0);
        if let Some(page) = dictionary {
            offset = write(page)?;
            metadata = metadata.set_dictionary_page_offset(Some(0)).set_data_page_offset(offset);
        }
        for page in self.pages {
            offsets.append_row_count(page.num_values().into());
            let length = write(page)?;
            offsets.append_offset_and_size(offset, length as i32);
            offset += length;
        }
        let bytes = sink.into_inner()?;
        let metadata = metadata
            .set_encodings(kinds.iter().map(|it| it.encoding).chain([Encoding::RLE]).collect())
            .set_page_encoding_stats(kinds)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(plain_bytes);
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: self.page_bounds.finish()?,
            offset_index: Some(offsets.build()),
        };
        Ok((bytes.into(), closed))
    }

    fn statistics(&self) -> Statistics {
        fn of<T, U>(ends: Option<(T, T)>, nulls: u64, cast: impl Fn(T) -> U) -> ValueStatistics<U> {
            let (least, most) = ends.map(|(least, most)| (cast(least), cast(most))).unzip();
            ValueStatistics::new(least, most, None, Some(nulls), false)
        }
        /// Older readers look in fields that hold only types with a signed order.
        fn signed<U>(statistics: ValueStatistics<U>) -> ValueStatistics<U> {
            statistics.with_backwards_compatible_min_max(true)
        }
        let (integers, reals, nulls) = (self.bounds.integers, self.bounds.reals(), self.nulls);
        match self.kind {
            ColumnType::Boolean => Statistics::Boolean(of(integers, nulls, |bit| bit != 0)),
            ColumnType::Int32 => Statistics::Int32(signed(of(integers, nulls, |n| n as i32))),
            ColumnType::Int64 | ColumnType::Timestamp => {
                Statistics::Int64(signed(of(integers, nulls, |n| n)))
            }
            ColumnType::Float => Statistics::Float(signed(of(reals, nulls, |n| n as f32))),
            ColumnType::Double => Statistics::Double(signed(of(reals, nulls, |n| n))),
            ColumnType::String => {
                let ends = self.bounds.strings(BOUND_BYTES_MAX);
                let exact = ends.as_ref().map(|(least, most)| (least.is_exact, most.is_exact));
                let (least, most) = exact.unwrap_or_default();
                let statistics = of(ends, nulls, |end| ByteArray::from(end.text.into_bytes()));
                Statistics::ByteArray(statistics.with_min_is_exact(least).with_max_is_exact(most))
            }
        }
    }
}
