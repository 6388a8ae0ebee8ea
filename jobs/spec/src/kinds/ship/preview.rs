//! A shipping job's columns, first rows and object keys.

use std::error::Error;
use std::rc::Rc;

use logferry_encode::{Encoder, Encoding, Inference, OnMismatch};
use logferry_home::Id;
use logferry_partition::Layout;
use logferry_record::{Batch, BatchBuilder, Origin, Timestamp, Value};

use super::definition::ShipSpec;
use crate::detail::ShipPreview;
use crate::sampling::{RECORDS_SHOWN, select};

const KEYS_SHOWN: usize = 3;
const FIELDS_NAMED_MAX: usize = 10;
const MEMORY_BYTES: usize = 64 << 20;

pub(super) fn preview(
    job: Id,
    spec: &ShipSpec,
    sample: &[Rc<Batch>],
    now: Timestamp,
    notes: &mut Vec<String>,
) -> Result<ShipPreview, String> {
    let mut spec = spec.clone();
    if spec.awaits_inference() && !sample.is_empty() {
        let mut inference = Inference::default();
        sample.iter().for_each(|batch| inference.observe(batch));
        spec.infer(inference);
    }
    let (encoding, first) = (spec.full_encoding(), sample.first().map(|batch| &**batch));
    let shown = first.map(|batch| logferry_encode::preview(&encoding, batch, RECORDS_SHOWN));
    let (header, rows) = shown.unwrap_or_default();
    if let Some(batch) = first.filter(|_| !encoding.columns.is_empty()) {
        note_losses(&encoding, batch, notes).map_err(|error| error.to_string())?;
    }
    let layout = spec.compile_layout().map_err(|error| error.to_string())?;
    let partitions = partitions(&layout, first, now, notes).map_err(|error| error.to_string())?;
    // The first window of shard 0, if it held one batch.
    let digits = format!("{job}0000001{:020}", now.nanos());
    Ok(ShipPreview {
        keys: partitions.iter().map(|partition| layout.key(partition, now, &digits)).collect(),
        columns: encoding.file_columns(),
        inferred: spec.encoding.needs_inference(),
        bucket: spec.bucket.url,
        header,
        rows,
    })
}

/// Adds notes on the sample's values that would not reach a column.
fn note_losses(
    encoding: &Encoding,
    batch: &Batch,
    notes: &mut Vec<String>,
) -> Result<(), Box<dyn Error>> {
    let lenient = Encoding { on_mismatch: OnMismatch::Null, ..encoding.clone() };
    let mut encoder = Encoder::new(&lenient, MEMORY_BYTES)?;
    let fields = batch.columns().iter().map(|column| column.key());
    let left_out: Vec<_> = fields.filter(|key| !encoder.wants(key)).collect();
    if !left_out.is_empty() {
        let named = left_out[..left_out.len().min(FIELDS_NAMED_MAX)].join(", ");
        let more = if left_out.len() > FIELDS_NAMED_MAX { " and more" } else { "" };
        notes.push(format!("no column takes {named}{more}; rest = \"_rest\" would keep them"));
    }
    let has_field = |name: &str| {
        let mut keys = batch.columns().iter().map(|column| column.key());
        keys.any(|key| {
            name.strip_prefix(key).is_some_and(|it| it.is_empty() || it.starts_with('.'))
        })
    };
    // Names that start with two underscores are metadata.
    let empty = encoding.columns.iter().map(|column| &column.name).filter(|&name| {
        !name.starts_with("__") && Some(name) != encoding.rest.as_ref() && !has_field(name)
    });
    let empty: Vec<_> = empty.take(FIELDS_NAMED_MAX).map(|name| format!("{name:?}")).collect();
    if !empty.is_empty() {
        notes.push(format!("no sample record has a field for column {}", empty.join(", ")));
    }
    encoder.push(batch)?;
    let outcome = match (encoding.on_mismatch, &encoding.rest) {
        (OnMismatch::Fail, _) => "would hold the job".to_owned(),
        (OnMismatch::Null, Some(rest)) => format!("would go to {rest}"),
        (OnMismatch::Null, None) => "would be null".to_owned(),
    };
    let records = batch.record_count();
    notes.extend(encoder.finish()?.1.misfits.iter().map(|(column, count)| {
        format!("{count} of {records} sample values do not fit the type of {column}, and {outcome}")
    }));
    Ok(())
}

/// The partitions of the first objects that `sample` would make.
fn partitions(
    layout: &Layout,
    sample: Option<&Batch>,
    now: Timestamp,
    notes: &mut Vec<String>,
) -> Result<Vec<String>, Box<dyn Error>> {
    if let Some(partition) = layout.partition_of_window(now) {
        return Ok(vec![partition.text]);
    }
    let blank = || {
        let mut builder = BatchBuilder::default();
        builder.push(Some(now), &Origin::default(), [] as [(&str, Value<'_>); 0]);
        builder.finish()
    };
    let mut splitter =
        logferry_partition::Splitter::new(layout.clone(), now, MEMORY_BYTES, &std::env::temp_dir());
    if let Some(batch) = sample.map_or_else(blank, |batch| select(batch, |_| true)) {
        splitter.push(batch)?;
    }
    let (mut split, mut texts) = (splitter.finish()?, Vec::new());
    notes.extend(split.warning());
    while texts.len() < KEYS_SHOWN
        && let Some((partition, _)) = split.next_batch()?
    {
        texts.extend(partition.map(|partition| partition.text));
    }
    Ok(texts)
}
