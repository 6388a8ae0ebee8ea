//! What the footer of a Parquet file says of the whole file, in the terms of an Iceberg manifest.

use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader};
use parquet::file::statistics::{Statistics, ValueStatistics};

/// The footer's length and the magic number.
const TRAILER_BYTES: usize = 8;

/// A file's rows and columns.
#[derive(Debug)]
pub struct Footer {
    /// The number of rows.
    pub rows: u64,
    /// Where each row group starts.
    pub group_offsets: Vec<i64>,
    /// In file order.
    pub columns: Vec<FooterColumn>,
}

/// One column, over all row groups.
#[derive(Debug)]
pub struct FooterColumn {
    /// Its name.
    pub name: String,
    /// Its field id.
    pub id: Option<i32>,
    /// How many of its values are null, if every row group says.
    pub nulls: Option<u64>,
    /// Bounds on the other values. Numbers are little-endian, and text is UTF-8.
    pub bounds: Option<(Vec<u8>, Vec<u8>)>,
}

impl Footer {
    /// How many of a file's last bytes [`Self::parse`] needs, given at least the last eight.
    pub fn length(end: &[u8]) -> Result<usize, String> {
        match end.last_chunk::<TRAILER_BYTES>() {
            Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => {
                Ok(u32::from_le_bytes([a, b, c, d]) as usize + TRAILER_BYTES)
            }
            _ => Err("it does not end as a Parquet file does".to_owned()),
        }
    }

    /// Reads the footer in a file's last bytes.
    pub fn parse(end: &[u8]) -> Result<Self, String> {
        let start = end.len().checked_sub(Self::length(end)?).ok_or("its footer is cut short")?;
        let metadata =
            ParquetMetaDataReader::decode_metadata(&end[start..end.len() - TRAILER_BYTES]);
        let metadata = metadata.map_err(|error| error.to_string())?;
        let (file, groups) = (metadata.file_metadata(), metadata.row_groups());
        let columns = file.schema_descr().columns().iter().enumerate().map(|(index, column)| {
            let chunks = Vec::from_iter(groups.iter().filter_map(|it| it.columns().get(index)));
            let info = column.self_type().get_basic_info();
            FooterColumn {
                name: column.name().to_owned(),
                id: info.has_id().then(|| info.id()),
                nulls: chunks.iter().map(|it| it.statistics()?.null_count_opt()).sum(),
                bounds: bounds(&chunks),
            }
        });
        let first_chunks = groups.iter().filter_map(|group| group.columns().first());
        let start_of =
            |it: &ColumnChunkMetaData| it.dictionary_page_offset().unwrap_or(it.data_page_offset());
        Ok(Self {
            rows: file.num_rows().max(0) as u64,
            group_offsets: first_chunks.map(start_of).collect(),
            columns: columns.collect(),
        })
    }
}

/// `None` unless every row group that has values has bounds.
fn bounds(chunks: &[&ColumnChunkMetaData]) -> Option<(Vec<u8>, Vec<u8>)> {
    let (mut least, mut most) = (None::<&Statistics>, None::<&Statistics>);
    for chunk in chunks {
        let next = chunk.statistics()?;
        if next.null_count_opt() == Some(chunk.num_values() as u64) {
            continue;
        }
        next.min_bytes_opt().and(next.max_bytes_opt())?;
        least = least.filter(|&it| !reaches_beyond(next, it).0).or(Some(next));
        most = most.filter(|&it| !reaches_beyond(next, it).1).or(Some(next));
    }
    Some((least?.min_bytes_opt()?.to_vec(), most?.max_bytes_opt()?.to_vec()))
}

/// Whether `one` starts below `other`, and whether it ends above it.
fn reaches_beyond(one: &Statistics, other: &Statistics) -> (bool, bool) {
    fn of<T: PartialOrd>(one: &ValueStatistics<T>, other: &ValueStatistics<T>) -> (bool, bool) {
        (one.min_opt() < other.min_opt(), one.max_opt() > other.max_opt())
    }
    match (one, other) {
        (Statistics::Int32(one), Statistics::Int32(other)) => of(one, other),
        (Statistics::Int64(one), Statistics::Int64(other)) => of(one, other),
        (Statistics::Float(one), Statistics::Float(other)) => of(one, other),
        (Statistics::Double(one), Statistics::Double(other)) => of(one, other),
        // Booleans and text are ordered as their bytes are.
        _ => (
            one.min_bytes_opt() < other.min_bytes_opt(),
            one.max_bytes_opt() > other.max_bytes_opt(),
        ),
    }
}
