//! Describes a job's objects for a manifest. Sizes and statistics come from the objects' own
//! footers, so they are true of the bytes that readers will get.

use futures::{StreamExt, TryStreamExt, stream};
use logferry_encode::{ColumnType, Encoding, Footer};
use logferry_runtime::runtime;

use super::error::{IcebergError, Result};
use super::manifest::DataFile;
use super::storage::{Storage, path_of};

const READS_AT_ONCE: usize = 8;
/// Most footers fit in this, and then take one request.
const FIRST_READ_BYTES: u64 = 32 << 10;

/// For each URL, the file's description, or why it cannot be in the table.
pub(super) fn describe(
    storage: &Storage,
    encoding: &Encoding,
    urls: &[&str],
) -> Result<Vec<std::result::Result<DataFile, String>>> {
    let columns = encoding.file_columns();
    let reals =
        columns.iter().filter(|it| matches!(it.kind, ColumnType::Float | ColumnType::Double));
    let reals = Vec::from_iter(reals.filter_map(|column| encoding.field_id(&column.name)));
    let reads = stream::iter(urls).map(|url| async {
        let read = read_footer(storage, url).await?;
        Ok(read.and_then(|(bytes, footer)| from_footer(url, bytes, footer, encoding, &reals)))
    });
    runtime().block_on(reads.buffered(READS_AT_ONCE).try_collect::<Vec<_>>())
}

async fn read_footer(
    storage: &Storage,
    url: &str,
) -> Result<std::result::Result<(u64, Footer), String>> {
    let outside = || IcebergError::Failed(format!("{url} is outside the job's bucket"));
    let (key, mut wanted) = (storage.key(url).ok_or_else(outside)?, FIRST_READ_BYTES);
    loop {
        let Some((bytes, end)) = storage.bucket.read_end(key, wanted).await? else {
            return Ok(Err("is missing".to_owned()));
        };
        match Footer::length(&end).map(|length| length as u64) {
            Ok(length) if length > wanted && length <= bytes => wanted = length,
            _ => {
                let footer = Footer::parse(&end).map_err(|why| format!("cannot be read: {why}"));
                return Ok(footer.map(|footer| (bytes, footer)));
            }
        }
    }
}

fn from_footer(
    url: &str,
    bytes: u64,
    footer: Footer,
    encoding: &Encoding,
    reals: &[i32],
) -> std::result::Result<DataFile, String> {
    let rows = footer.rows as i64;
    let mut file = DataFile {
        path: path_of(url),
        format: "PARQUET".to_owned(),
        rows,
        bytes: bytes as i64,
        split_offsets: footer.group_offsets,
        ..DataFile::default()
    };
    for column in footer.columns {
        // Readers would show such a column as null, or as another one.
        let id = column.id.filter(|&id| Some(id) == encoding.field_id(&column.name));
        let id = id.ok_or_else(|| {
            format!("has the column `{}` without the field id that the job gives it", column.name)
        })?;
        file.values.push((id, rows));
        file.nulls.extend(column.nulls.map(|nulls| (id, nulls as i64)));
        // The encoder stores finite numbers only.
        file.nans.extend(reals.contains(&id).then_some((id, 0)));
        if let Some((lower, upper)) = column.bounds.filter(|_| encoding.rest != Some(column.name)) {
            file.lower.push((id, lower));
            file.upper.push((id, upper));
        }
    }
    Ok(file)
}
