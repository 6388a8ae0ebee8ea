//! Makes the new form of one shipped object: without the rows that match a query, with those rows
//! put through a function, or in other columns.
//!
//! A row that does not match, or that the function gives back unchanged, is copied as it is stored.
//! An object in which nothing changes is left alone. Rows are handled a few megabytes at a time.

use std::collections::{BTreeMap, BTreeSet};

use logferry_encode::{Content, Encoded, Lacking, RowContext, RowDecoder, RowEncoder, Rows};
use logferry_query::{Field, Filter, Query};
use logferry_record::{Batch, StoredBatch};
use logferry_runtime::runtime;
use serde::{Deserialize, Serialize};

use crate::object_reader::{Input, MergeError};
use crate::object_writer::{ObjectWriter, Written};
use crate::plan::ShipPlan;
use crate::row_query::{check_query, context_of};

mod function;

/// A command or a URL is called once for this many bytes of rows.
const PIECE_BYTES_MAX: usize = 4 << 20;

/// Gives the records that take the place of those in a batch, or says why it cannot.
pub type RowFunction<'a> = &'a (dyn Fn(StoredBatch) -> Result<Vec<StoredBatch>, String> + Sync);

/// What happens to the rows that match.
#[derive(Clone, Copy)]
pub enum RowChange<'a> {
    /// They are left out.
    Delete,
    /// They are replaced by what a function makes of them.
    Function(RowFunction<'a>),
    /// Their whole object is written with the output's columns and codec.
    Columns,
}

/// What became of some rows. It is stored, and has no values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RowCounts {
    /// Those that matched the query.
    #[serde(rename = "rows_matched")]
    pub matched: u64,
    /// Those that were left out.
    #[serde(rename = "rows_deleted")]
    pub deleted: u64,
    /// Those that were replaced by others.
    #[serde(rename = "rows_changed")]
    pub changed: u64,
    /// Those that a function made beyond the ones that it was given.
    #[serde(rename = "rows_added")]
    pub added: u64,
    /// By column, the new values that did not fit it.
    pub misfits: BTreeMap<String, u64>,
}

impl RowCounts {
    /// Adds the counts of other rows.
    pub fn add(&mut self, other: &Self) {
        self.matched += other.matched;
        self.deleted += other.deleted;
        self.changed += other.changed;
        self.added += other.added;
        for (column, count) in &other.misfits {
            *self.misfits.entry(column.clone()).or_default() += count;
        }
    }
}

/// One row before and after, each as a JSON object of its columns.
#[derive(Clone, Debug)]
pub struct Sample {
    /// `None` for a row that a function added.
    pub before: Option<String>,
    /// `None` for a row that is deleted.
    pub after: Option<String>,
}

/// What becomes of an object.
pub enum Outcome {
    /// Nothing in it changes.
    Untouched,
    /// None of its rows is left.
    Emptied,
    /// This takes its place. A dry run makes none.
    Replaced(Option<Written>),
}

/// The result for one object.
pub struct Rewritten {
    /// What becomes of it.
    pub outcome: Outcome,
    /// What becomes of its rows.
    pub counts: RowCounts,
    /// The first few of those that change.
    pub samples: Vec<Sample>,
    /// The query's fields that some row has.
    pub fields_found: BTreeSet<String>,
    /// The fields that a function made, and that the object has no place for.
    pub fields_not_stored: BTreeSet<String>,
}

/// The settings of one rewrite.
#[derive(Clone, Copy)]
pub struct Rewriter<'a> {
    /// Chooses rows.
    pub query: &'a Query,
    /// What happens to them.
    pub change: RowChange<'a>,
    /// The most memory for one object.
    pub memory_bytes: usize,
    /// If set, nothing is encoded, and each object gives up to this many samples.
    pub dry_run_samples: Option<usize>,
}

impl Rewriter<'_> {
    /// Reads `input`, and makes what is to replace it by the settings of `output`. Those differ from
    /// its own only for [`RowChange::Columns`]. It blocks, so it must run outside Tokio.
    pub fn rewrite(&self, input: &Input, output: &ShipPlan) -> Result<Rewritten, MergeError> {
        let mut pass = Pass::new(*self, input, output)?;
        let content = runtime().block_on(input.fetch())?;
        // Most objects have no match, and looking costs far less than encoding.
        if !self.query.matches_all() && !pass.has_match(&content)? {
            return Ok(pass.result);
        }
        let mut writer = match self.dry_run_samples {
            None => Some(ObjectWriter::new(output, self.memory_bytes / 2)?),
            Some(_) => None,
        };
        pass.for_each_piece(&content, |pass, rows| {
            let rows = pass.change(rows)?;
            writer.as_mut().filter(|_| rows.count() > 0).map_or(Ok(()), |it| it.push(&rows))
        })?;
        let RowCounts { deleted, changed, added, .. } = pass.result.counts;
        pass.result.outcome = if deleted == input.object.rows && added == 0 {
            Outcome::Emptied
        } else if deleted + changed + added > 0 || matches!(self.change, RowChange::Columns) {
            Outcome::Replaced(writer.map(ObjectWriter::finish).transpose()?)
        } else {
            Outcome::Untouched
        };
        Ok(pass.result)
    }
}

/// The work on one object.
struct Pass<'a> {
    settings: Rewriter<'a>,
    input: &'a Input,
    output: &'a ShipPlan,
    filter: Filter,
    fields: Vec<Field>,
    context: RowContext,
    decoder: RowDecoder,
    output_decoder: RowDecoder,
    encoder: RowEncoder,
    result: Rewritten,
}

impl<'a> Pass<'a> {
    fn new(
        settings: Rewriter<'a>,
        input: &'a Input,
        output: &'a ShipPlan,
    ) -> Result<Self, MergeError> {
        let (plan, key) = (&*input.plan, &input.object.key);
        let is_converted = matches!(settings.change, RowChange::Columns);
        assert!(is_converted || plan.can_merge_with(output), "rows are copied as they are");
        let pass = Self {
            settings,
            input,
            output,
            filter: Filter::new(settings.query),
            fields: settings.query.fields(),
            context: context_of(plan, key),
            decoder: RowDecoder::new(&plan.encoding),
            output_decoder: RowDecoder::new(&output.encoding),
            encoder: RowEncoder::new(&output.encoding),
            result: Rewritten {
                outcome: Outcome::Untouched,
                counts: RowCounts::default(),
                samples: Vec::new(),
                fields_found: BTreeSet::new(),
                fields_not_stored: BTreeSet::new(),
            },
        };
        check_query(settings.query, plan, key).map_err(|why| pass.failure(why))?;
        if !plan.can_merge_with(output) {
            let checked = output.encoding.check_conversion_from(&plan.encoding);
            checked.map_err(|why| pass.failure(why))?;
        }
        Ok(pass)
    }

    fn failure(&self, why: impl std::fmt::Display) -> MergeError {
        MergeError::Encode(format!("{}: {why}", self.input.url()))
    }

    fn for_each_piece(
        &mut self,
        content: &Content,
        mut visit: impl FnMut(&mut Self, Rows) -> Result<(), MergeError>,
    ) -> Result<(), MergeError> {
        // A piece is held in several forms at once.
        let bytes_max = PIECE_BYTES_MAX.min(self.settings.memory_bytes / 16);
        let (input, mut piece) = (self.input, None::<Rows>);
        input.read(content, |rows| {
            match &mut piece {
                Some(piece) => piece.append(&rows),
                None => piece = Some(rows),
            }
            piece.take_if(|it| it.bytes() >= bytes_max).map_or(Ok(()), |full| visit(self, full))
        })?;
        piece.map_or(Ok(()), |last| visit(self, last))
    }

    fn has_match(&mut self, content: &Content) -> Result<bool, MergeError> {
        let search =
            self.for_each_piece(content, |pass, rows| match pass.matches(&rows)?.is_empty() {
                true => Ok(()),
                false => Err(MergeError::Stopped),
            });
        match search {
            Err(MergeError::Stopped) => Ok(true),
            search => search.map(|()| false),
        }
    }

    fn records(
        &self,
        rows: &Rows,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<(StoredBatch, Vec<Lacking>), MergeError> {
        self.decoder.records(rows, &self.context, wanted).map_err(|why| self.input.changed(why))
    }

    fn decode(&self, batch: &StoredBatch) -> Result<Batch, MergeError> {
        batch.decode().map_err(|error| self.failure(error))
    }

    fn encode(
        &self,
        batch: &Batch,
        lacking: &[Lacking],
        totals: &mut Encoded,
    ) -> Result<Rows, MergeError> {
        self.encoder.rows(batch, lacking, totals).map_err(|error| self.failure(error))
    }

    /// The indexes of the rows that match.
    fn matches(&mut self, rows: &Rows) -> Result<Vec<usize>, MergeError> {
        if self.settings.query.matches_all() {
            return Ok((0..rows.count()).collect());
        }
        let (batch, lacking) = self.records(rows, &|key| self.filter.needs(key))?;
        let batch = self.decode(&batch)?;
        for field in &self.fields {
            if field.is_metadata() && lacking.iter().any(|row| row.includes(field.name())) {
                return Err(self.failure(format_args!(
                    "some rows were shipped without `{field}`; use another field"
                )));
            }
            let tag = field.name().strip_prefix(logferry_record::reserved::TAG_PREFIX);
            let is_found = match tag {
                Some(tag) => batch.groups().any(|group| group.origin.tag(tag).is_some()),
                None => {
                    field.is_metadata() || batch.columns().iter().any(|it| field.needs(it.key()))
                }
            };
            self.result.fields_found.extend(is_found.then(|| field.name().to_owned()));
        }
        let matches = self.filter.rows(&batch).into_iter().enumerate();
        Ok(matches.filter_map(|(row, is_match)| is_match.then_some(row)).collect())
    }

    /// What takes the place of `rows`.
    fn change(&mut self, rows: Rows) -> Result<Rows, MergeError> {
        let matches = self.matches(&rows)?;
        self.result.counts.matched += matches.len() as u64;
        match self.settings.change {
            RowChange::Columns => self.convert(rows),
            _ if matches.is_empty() => Ok(rows),
            RowChange::Function(function) => self.apply(function, rows, &matches),
            RowChange::Delete => {
                self.result.counts.deleted += matches.len() as u64;
                matches.iter().try_for_each(|&row| self.sample(Some((&rows, row)), None))?;
                let kept = (0..rows.count()).filter(|row| matches.binary_search(row).is_err());
                Ok(rows.pick(&Vec::from_iter(kept)))
            }
        }
    }

    fn convert(&mut self, rows: Rows) -> Result<Rows, MergeError> {
        if self.input.plan.can_merge_with(self.output) {
            return Ok(rows);
        }
        let ((batch, lacking), mut totals) = (self.records(&rows, &|_| true)?, Encoded::default());
        let converted = self.encode(&self.decode(&batch)?, &lacking, &mut totals)?;
        let (changed, mut misfits) = (rows.count() as u64, totals.misfits);
        misfits.retain(|column, _| self.input.plan.encoding.type_of(column).is_none());
        self.result.counts.add(&RowCounts { changed, misfits, ..RowCounts::default() });
        (0..rows.count())
            .try_for_each(|row| self.sample(Some((&rows, row)), Some((&converted, row))))?;
        Ok(converted)
    }

    fn sample(
        &mut self,
        before: Option<(&Rows, usize)>,
        after: Option<(&Rows, usize)>,
    ) -> Result<(), MergeError> {
        if self.result.samples.len() < self.settings.dry_run_samples.unwrap_or(0) {
            let describe = |decoder: &RowDecoder, row: Option<(&Rows, usize)>| {
                let text = row.map(|(rows, index)| decoder.describe(rows, index)).transpose();
                text.map_err(|why| self.input.changed(why))
            };
            let (before, after) =
                (describe(&self.decoder, before)?, describe(&self.output_decoder, after)?);
            self.result.samples.push(Sample { before, after });
        }
        Ok(())
    }
}
