//! Values between delimiters, quoted as in CSV.
//!
//! A CSV reader takes a delimiter of one byte and forgives a broken quote. Logs use `||` and the
//! like, and a line with a broken quote or the wrong number of values must not be misread.

use logferry_record::Timestamp;
use memchr::memmem;

use super::{Built, Format};
use crate::reason::Reason;
use crate::row::Field;
use crate::templates::settings::{Settings, refuse};

struct Delimited {
    columns: Vec<String>,
    delimiter: memmem::Finder<'static>,
    quote: Option<u8>,
}

pub(super) fn build(settings: &Settings<'_>) -> Built {
    let columns = settings.list("columns")?.filter(|columns| !columns.is_empty());
    let columns = columns.ok_or_else(|| refuse("columns", "name each value, in order"))?;
    let delimiter = settings.text("delimiter")?.unwrap_or(",").as_bytes();
    let quote = match *settings.any_text("quote")?.unwrap_or("\"").as_bytes() {
        [] => None,
        [quote] if !delimiter.contains(&quote) => Some(quote),
        _ => {
            return Err(refuse(
                "quote",
                "give one ASCII character that the delimiter lacks, or \"\"",
            ));
        }
    };
    let columns = columns.into_iter().map(Into::into).collect();
    Ok(Box::new(Delimited {
        columns,
        delimiter: memmem::Finder::new(delimiter).into_owned(),
        quote,
    }))
}

impl Delimited {
    /// The first value of `text`, and what follows it.
    fn split_first<'t>(&self, text: &'t [u8]) -> Result<(Vec<u8>, &'t [u8]), Reason> {
        let Some(quote) = self.quote.filter(|quote| text.first() == Some(quote)) else {
            let (value, rest) = text.split_at(self.delimiter.find(text).unwrap_or(text.len()));
            return Ok((value.to_vec(), rest));
        };
        let mut value = Vec::new();
        let mut rest = &text[1..];
        loop {
            let end = memchr::memchr(quote, rest).ok_or("a quote is not closed")?;
            value.extend_from_slice(&rest[..end]);
            if rest.get(end + 1) != Some(&quote) {
                return Ok((value, &rest[end + 1..]));
            }
            value.push(quote);
            rest = &rest[end + 2..];
        }
    }
}

impl Format for Delimited {
    fn read(&self, text: &[u8], _time: Timestamp) -> Result<Vec<Field<'_>>, Reason> {
        let mut fields = Vec::with_capacity(self.columns.len());
        let mut unread = Some(text);
        for column in &self.columns {
            let text = unread.ok_or("the text has fewer values than there are columns")?;
            let (value, rest) = self.split_first(text)?;
            fields.push(Field::text(column, value));
            unread = rest.strip_prefix(self.delimiter.needle());
            if unread.is_none() && !rest.is_empty() {
                return Err("text follows a closing quote".into());
            }
        }
        match unread {
            Some(_) => Err("the text has more values than there are columns".into()),
            None => Ok(fields),
        }
    }
}
