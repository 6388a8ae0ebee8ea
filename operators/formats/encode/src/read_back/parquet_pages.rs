//! Gives the library's Parquet reader its pages, with one zstd context for each thread.
//!
//! Left to itself, the library makes two contexts for each column of each file. That takes longer
//! than all else in reading a small file, and compaction reads thousands of those.

use std::cell::RefCell;
use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Compression;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
    RowGroupMetaData,
};
use parquet::file::serialized_reader::SerializedPageReader;
use zstd::bulk::Decompressor;
use zstd::zstd_safe::get_frame_content_size;

use super::Content;

/// A larger size in a page's frame may be damage, so no room is made for it in advance.
const STATED_BYTES_MAX: u64 = 64 << 20;

thread_local! {
    static ZSTD: RefCell<Decompressor<'static>> = RefCell::default();
}

pub(super) fn reader(content: Content, batch_rows: usize) -> Result<ParquetRecordBatchReader> {
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let footer = ParquetMetaDataReader::new().with_metadata_options(Some(options));
    let footer = footer.parse_and_finish(&content)?;
    let schema = footer.file_metadata().schema_descr();
    let levels = parquet_to_arrow_field_levels(schema, ProjectionMask::all(), None)?;
    let file = ParquetFile(Arc::new(content), Arc::new(footer));
    let batch_rows = file.num_rows().clamp(1, batch_rows);
    ParquetRecordBatchReader::try_new_with_row_groups(&levels, &file, batch_rows, None)
}

#[derive(Clone)]
struct ParquetFile(Arc<Content>, Arc<ParquetMetaData>);

impl RowGroups for ParquetFile {
    fn num_rows(&self) -> usize {
        self.1.file_metadata().num_rows() as usize
    }

    fn column_chunks(&self, column: usize) -> Result<Box<dyn PageIterator>> {
        Ok(Box::new(Chunks { file: self.clone(), column, next_group: 0 }))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.1.row_groups().iter())
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.1
    }
}

/// One column's chunk of each row group.
struct Chunks {
    file: ParquetFile,
    column: usize,
    next_group: usize,
}

impl Chunks {
    fn pages(&self, group: &RowGroupMetaData) -> Result<Box<dyn PageReader>> {
        let (chunk, rows) = (group.column(self.column), group.num_rows() as usize);
        let pages = |chunk| SerializedPageReader::new(self.file.0.clone(), chunk, rows, None);
        if !matches!(chunk.compression(), Compression::ZSTD(_)) {
            return Ok(Box::new(pages(chunk)?));
        }
        let stored = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED);
        Ok(Box::new(ZstdPages(pages(&stored.build()?)?)))
    }
}

impl Iterator for Chunks {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_group += 1;
        Some(self.pages(self.file.1.row_groups().get(self.next_group - 1)?))
    }
}

impl PageIterator for Chunks {}

/// Decompresses the pages of a reader that takes them to be plain.
struct ZstdPages(SerializedPageReader<Content>);

impl PageReader for ZstdPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let mut page = self.0.get_next_page()?;
        match &mut page {
            Some(Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. }) => {
                *buf = decompress(buf)?;
            }
            // Other writers' pages of this kind have their levels first, uncompressed.
            Some(Page::DataPageV2 {
                buf,
                def_levels_byte_len,
                rep_levels_byte_len,
                is_compressed: true,
                ..
            }) => {
                let levels = *def_levels_byte_len as usize + *rep_levels_byte_len as usize;
                let short = || ParquetError::EOF("a page is shorter than its levels".into());
                let (levels, values) = buf.split_at_checked(levels).ok_or_else(short)?;
                *buf = [levels, &decompress(values)?].concat().into();
            }
            Some(Page::DataPageV2 { .. }) | None => {}
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.0.skip_next_page()
    }
}

impl Iterator for ZstdPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

fn decompress(stored: &[u8]) -> Result<Bytes> {
    let plain = match get_frame_content_size(stored) {
        _ if stored.is_empty() => Vec::new(),
        Ok(Some(size @ ..=STATED_BYTES_MAX)) => {
            ZSTD.with_borrow_mut(|zstd| zstd.decompress(stored, size as usize))?
        }
        _ => zstd::decode_all(stored)?,
    };
    Ok(plain.into())
}
