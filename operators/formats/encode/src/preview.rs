//! A batch's first rows as a file would hold them, for people to look at.

use std::borrow::Cow;

use foldhash::HashMap;
use logferry_record::{Batch, Value};

use crate::infer::Inference;
use crate::json::write_json_lines;
use crate::nested;
use crate::schema::Schema;
use crate::settings::{Encoding, JsonOptions, OnMismatch};
use crate::summary::Encoded;
use crate::table::for_each_table;

type Rows = Vec<Vec<Option<String>>>;

/// The column names, and up to `rows` rows of values as text, with `None` for null. Columns that
/// need inference are inferred from `batch`. A misfit shows as null, whatever `on_mismatch` is.
pub fn preview(encoding: &Encoding, batch: &Batch, rows: usize) -> (Vec<String>, Rows) {
    let mut encoding = Cow::Borrowed(encoding);
    if encoding.needs_inference() {
        let mut inference = Inference::default();
        inference.observe(batch);
        encoding = Cow::Owned(inference.finish(&encoding, &[]));
    }
    if encoding.columns.is_empty() {
        return preview_records(&encoding.json, batch, rows);
    }
    let mut schema = Schema::new(&encoding);
    schema.on_mismatch = OnMismatch::Null;
    let mut shown = Rows::new();
    // Only a column of over 2 GiB can fail here, and then the rows before it are shown.
    let _ = for_each_table(&schema, batch, &mut Encoded::default(), |table| {
        for row in 0..table.row_count.min(rows - shown.len()) {
            let values = table.columns.iter().map(|cells| {
                let find = |rows: &Vec<u32>| rows.binary_search(&(row as u32)).ok();
                let mut text = Vec::new();
                cells.write_text(cells.rows.as_ref().map_or(Some(row), find)?, &mut text);
                Some(String::from_utf8_lossy(&text).into_owned())
            });
            shown.push(values.collect());
        }
        Ok(())
    });
    (schema.columns.into_iter().map(|column| column.name).collect(), shown)
}

/// Reads the JSON lines back, so that what is shown cannot differ from what is shipped.
fn preview_records(options: &JsonOptions, batch: &Batch, rows: usize) -> (Vec<String>, Rows) {
    let mut lines = Vec::new();
    write_json_lines(batch, options, &mut lines);
    let (mut header, mut indexes, mut shown) = (Vec::new(), HashMap::default(), Rows::new());
    for line in lines.split_inclusive(|&byte| byte == b'\n').take(rows) {
        let mut values = Vec::new();
        for (key, json) in nested::members(line) {
            let index = *indexes.entry(key).or_insert_with_key(|key| {
                header.push(String::from_utf8_lossy(key).into_owned());
                header.len() - 1
            });
            values.resize(header.len(), None);
            let text = |value: Value<'_>| String::from_utf8_lossy(value.bytes).into_owned();
            values[index] = (json != b"null").then(|| nested::with_value(json, text));
        }
        shown.push(values);
    }
    shown.iter_mut().for_each(|values| values.resize(header.len(), None));
    (header, shown)
}
