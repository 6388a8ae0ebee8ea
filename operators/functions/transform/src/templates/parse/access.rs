//! The common and combined log formats of Apache and nginx, with the fields that ingest gives.

use logferry_parse::access_fields;
use logferry_record::{Kind, Timestamp};

use super::{Built, Format};
use crate::reason::Reason;
use crate::row::Field;
use crate::templates::settings::Settings;

struct Access;

pub(super) fn build(_settings: &Settings<'_>) -> Built {
    Ok(Box::new(Access))
}

impl Format for Access {
    fn read(&self, text: &[u8], _time: Timestamp) -> Result<Vec<Field<'_>>, Reason> {
        let fields = access_fields(text, |key, value| {
            let field = Field::text(key.to_owned(), value.bytes);
            if value.kind == Kind::Json { Field { kind: Kind::Json, ..field } } else { field }
        });
        fields.ok_or("the text is not an access log line".into())
    }
}
