//! Refuses an edit after which one query could no longer read a job's old and new files.

use logferry_record::SettingError;

use super::{ColumnSpec, ColumnType, Encoding, Format};

fn refuse(key: &str, reason: impl AsRef<str>) -> Result<(), SettingError> {
    let reason = reason.as_ref();
    Err(SettingError::new(key, format!("{reason}, or ship to a new prefix")))
}

impl Encoding {
    /// Checks that files written with these settings can lie beside those written with `earlier`.
    /// Columns that are still to be inferred are not compared.
    pub fn check_edit(&self, earlier: &Encoding) -> Result<(), SettingError> {
        let (format, compression) = (earlier.format, earlier.compression);
        if self.format != format {
            return refuse("format", format!("the files so far are {format}; keep that format"));
        }
        if self.compression != compression && self.suffix() == earlier.suffix() {
            let reason = format!(
                "readers could not tell {} from the {compression} files so far; keep {compression}",
                self.compression
            );
            return refuse("compression", reason);
        }
        if format == Format::Csv {
            self.check_dialect(earlier)?;
        }
        let has_times = earlier.columns.iter().any(|column| column.kind == ColumnType::Timestamp);
        if format == Format::Orc && has_times && self.orc.timestamp != earlier.orc.timestamp {
            let was = earlier.orc.timestamp;
            let reason = format!("the files so far have {was} timestamps; keep \"{was}\"");
            return refuse("orc.timestamp", reason);
        }
        if self.columns.is_empty() {
            return Ok(());
        }
        let columns = self.file_columns();
        for (index, old) in earlier.file_columns().iter().enumerate() {
            self.check_column(&columns, index, old, earlier.rest.as_ref() == Some(&old.name))?;
        }
        Ok(())
    }

    fn check_dialect(&self, earlier: &Encoding) -> Result<(), SettingError> {
        let (new, old) = (&self.csv, &earlier.csv);
        let (key, was) = if new.header != old.header {
            ("csv.header", old.header.to_string())
        } else if new.delimiter != old.delimiter {
            ("csv.delimiter", format!("{:?}", old.delimiter))
        } else if new.quote != old.quote {
            ("csv.quote", format!("{:?}", old.quote))
        } else if new.null != old.null {
            ("csv.null", format!("{:?}", old.null))
        } else {
            return Ok(());
        };
        refuse(key, format!("the files so far have {was}, and a table has one dialect; keep it"))
    }

    fn check_column(
        &self,
        columns: &[ColumnSpec],
        index: usize,
        old: &ColumnSpec,
        was_rest: bool,
    ) -> Result<(), SettingError> {
        let ColumnSpec { name, kind } = old;
        let is_rest = self.rest.as_ref() == Some(name);
        let found = columns.iter().position(|column| column.name == *name);
        if was_rest && !is_rest {
            return refuse(
                "rest",
                format!("the files so far have `{name}`; set rest = \"{name}\""),
            );
        }
        if is_rest && !was_rest {
            return refuse(
                "rest",
                format!("`{name}` is a field's column so far; use another name"),
            );
        }
        match found {
            // JSON names its fields on every line, so an absent one is only null.
            None if self.format == Format::Json => Ok(()),
            None => refuse(
                "columns",
                format!("the files so far have the {kind} column `{name}`; keep it in the list"),
            ),
            Some(now) if columns[now].kind != *kind => refuse(
                "columns",
                format!(
                    "`{name}` is {kind} in the files so far, and one column cannot also be {}; \
                     keep its type",
                    columns[now].kind
                ),
            ),
            Some(now) if now != index && self.format == Format::Csv => refuse(
                "columns",
                format!(
                    "CSV is read by position, and `{name}` is column {} in the files so far; \
                     list \"{name}\" in that place and new columns at the end",
                    index + 1
                ),
            ),
            Some(_) => Ok(()),
        }
    }
}
