//! Divides a bulk body into the documents of each index, and answers each action. This knows nothing
//! of HTTP, and does not parse the documents.
//!
//! Every action gets one item, in order, and its status is 201 exactly if its document is handed on.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::body::over_limit;
use crate::error::ApiError;
use crate::faults::Faults;

/// As for a line of a file.
const DOCUMENT_BYTES_MAX: usize = 16 << 20;
/// As in Elasticsearch.
const INDEX_NAME_BYTES_MAX: usize = 255;
/// Each is stored as a batch of its own.
const INDEXES_MAX: usize = 1000;
/// An item can be many times longer than its action.
const ITEMS_BYTES_MAX: usize = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// What the URL says about a body.
pub(crate) struct Options<'a, Logstore> {
    /// For actions that name none.
    pub default_index: Option<&'a str>,
    pub ignores_pipelines: bool,
    /// Where an index goes, if it can go anywhere.
    pub logstore_of: &'a dyn Fn(&str) -> Option<Logstore>,
}

/// The documents for one index.
pub(crate) struct Index<Logstore> {
    pub name: String,
    pub logstore: Logstore,
    /// One line for each, none of them blank.
    pub lines: Vec<u8>,
    pub documents: u64,
    pub faults: Faults,
}

pub(crate) struct Bulk<Logstore> {
    /// In the order in which they were first named.
    pub indexes: Vec<Index<Logstore>>,
    /// The reply's items, with commas between them.
    pub items: Vec<u8>,
    pub has_errors: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action<'a> {
    Index(#[serde(borrow)] Metadata<'a>),
    Create(#[serde(borrow)] Metadata<'a>),
    Update(#[serde(borrow)] Metadata<'a>),
    Delete(#[serde(borrow)] Metadata<'a>),
}

#[derive(Deserialize)]
struct Metadata<'a> {
    #[serde(borrow, rename = "_index")]
    index: Option<Cow<'a, str>>,
    #[serde(borrow, rename = "_id")]
    id: Option<&'a RawValue>,
    pipeline: Option<String>,
}

/// Why an item has the status 400.
#[derive(Clone, Copy)]
struct Rejection {
    error_type: &'static str,
    reason: &'static str,
}

const NOT_AN_APPEND: Rejection = Rejection {
    error_type: "illegal_argument_exception",
    reason: "a logstore cannot update or delete a document; use the action index or create",
};
const BAD_INDEX: Rejection = Rejection {
    error_type: "invalid_index_name_exception",
    reason: "an index gives no logstore's name; start it with a letter or digit and go on with \
             those, `-`, `_` and `.`, or add ?logstore=NAME",
};
const EMPTY: Rejection =
    Rejection { error_type: "document_parsing_exception", reason: "a document is empty" };
const TOO_LONG: Rejection = Rejection {
    error_type: "illegal_argument_exception",
    reason: "a document is longer than the limit of 16 MiB",
};

/// An action line, understood. Agents repeat one line, which is then read only once.
struct Step<'a> {
    line: &'a [u8],
    has_document: bool,
    id: Option<&'a RawValue>,
    /// Its place in [`Bulk::indexes`].
    index: Option<usize>,
    rejection: Option<Rejection>,
    /// The item, up to its status.
    item_start: String,
}

pub(crate) fn read_actions<Logstore>(
    body: &[u8],
    options: &Options<'_, Logstore>,
) -> Result<Bulk<Logstore>, ApiError> {
    let mut bulk = Bulk { indexes: Vec::new(), items: Vec::new(), has_errors: false };
    let (mut places, mut last, mut unplaced) = (HashMap::new(), None::<Step>, 0);
    let mut lines = lines(without_byte_order_mark(body)).zip(1u64..);
    while let Some((line, number)) = lines.next() {
        if line.is_empty() {
            continue;
        }
        let step = match &mut last {
            Some(step) if step.line == line => step,
            last => last.insert(bulk.read_action(line, number, options, &mut places)?),
        };
        let missing = || invalid(format!("the action on line {number} has no document after it"));
        let document = if step.has_document { lines.next().ok_or_else(missing)?.0 } else { &[] };
        let rejection = step.rejection.or(match document.len() {
            _ if without_byte_order_mark(document).trim_ascii_start().is_empty() => Some(EMPTY),
            length => (length > DOCUMENT_BYTES_MAX).then_some(TOO_LONG),
        });
        match (step.index.map(|place| &mut bulk.indexes[place]), rejection) {
            (Some(index), None) => index.push(document, step.id),
            (Some(index), Some(rejection)) => index.faults.reject(1, rejection.reason),
            (None, _) => unplaced += 1,
        }
        bulk.push_item(&step.item_start, rejection)?;
    }
    match bulk.indexes.first_mut() {
        Some(first) => first.faults.reject(unplaced, BAD_INDEX.reason),
        None if unplaced > 0 => return Err(invalid(BAD_INDEX.reason)),
        None => {}
    }
    Ok(bulk)
}

impl<Logstore> Bulk<Logstore> {
    fn read_action<'a>(
        &mut self,
        line: &'a [u8],
        number: u64,
        options: &Options<'_, Logstore>,
        places: &mut HashMap<String, usize>,
    ) -> Result<Step<'a>, ApiError> {
        // Past such a line, documents could not be told from actions.
        let action = serde_json::from_slice(line).map_err(|_| {
            invalid(format!(
                r#"line {number} is not an action such as {{"index":{{"_index":"web"}}}}; each document takes one line, after its action"#
            ))
        })?;
        let (verb, metadata, rejection) = match action {
            Action::Index(metadata) => ("index", metadata, None),
            Action::Create(metadata) => ("create", metadata, None),
            Action::Update(metadata) => ("update", metadata, Some(NOT_AN_APPEND)),
            Action::Delete(metadata) => ("delete", metadata, Some(NOT_AN_APPEND)),
        };
        let has_pipeline = !matches!(metadata.pipeline.as_deref(), None | Some("" | "_none"));
        if has_pipeline && !options.ignores_pipelines {
            return Err(pipeline_refusal());
        }
        let name = metadata.index.as_deref().or(options.default_index).unwrap_or_default();
        let index = match places.get(name) {
            Some(&place) => Some(place),
            None => self.add_index(name, options, places)?,
        };
        let id = metadata.id.filter(|id| !id.get().starts_with(['{', '[']));
        let item_start = match id {
            Some(id) => format!(r#"{{"{verb}":{{"_index":{},"_id":{id},"#, json!(name)),
            None => format!(r#"{{"{verb}":{{"_index":{},"#, json!(name)),
        };
        let rejection = if index.is_some() { rejection } else { Some(BAD_INDEX) };
        Ok(Step { line, has_document: verb != "delete", id, index, rejection, item_start })
    }

    fn add_index(
        &mut self,
        name: &str,
        options: &Options<'_, Logstore>,
        places: &mut HashMap<String, usize>,
    ) -> Result<Option<usize>, ApiError> {
        let logstore = (name.len() <= INDEX_NAME_BYTES_MAX).then(|| (options.logstore_of)(name));
        let Some(logstore) = logstore.flatten() else { return Ok(None) };
        let place = self.indexes.len();
        if place == INDEXES_MAX {
            let message = format!("the body names over {INDEXES_MAX} indexes; send less at a time");
            return Err(ApiError::too_large(message));
        }
        places.insert(name.to_owned(), place);
        let (name, faults) = (name.to_owned(), Faults::default());
        self.indexes.push(Index { name, logstore, lines: Vec::new(), documents: 0, faults });
        Ok(Some(place))
    }

    fn push_item(&mut self, start: &str, rejection: Option<Rejection>) -> Result<(), ApiError> {
        if !self.items.is_empty() {
            self.items.push(b',');
        }
        self.items.extend_from_slice(start.as_bytes());
        match rejection {
            None => self.items.extend_from_slice(br#""result":"created","status":201}}"#),
            Some(Rejection { error_type, reason }) => {
                let error = json!({ "type": error_type, "reason": reason });
                self.items.extend(format!(r#""status":400,"error":{error}}}}}"#).bytes());
                self.has_errors = true;
            }
        }
        if self.items.len() > ITEMS_BYTES_MAX {
            return Err(over_limit("the reply", ITEMS_BYTES_MAX));
        }
        Ok(())
    }
}

impl<Logstore> Index<Logstore> {
    /// An id becomes the document's first field.
    fn push(&mut self, mut document: &[u8], id: Option<&RawValue>) {
        if let Some(id) = id
            && let Some(members) = document.strip_prefix(b"{")
        {
            self.lines.extend_from_slice(br#"{"_id":"#);
            self.lines.extend_from_slice(id.get().as_bytes());
            self.lines.extend((members.trim_ascii_start() != b"}").then_some(b','));
            document = members;
        }
        self.lines.extend_from_slice(document);
        self.lines.push(b'\n');
        self.documents += 1;
    }
}

/// The lines of `text`, without the space around them. The last needs no line end.
fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = memchr::memchr(b'\n', text).map_or(text.len(), |end| end + 1);
        text.split_off(..length).filter(|line| !line.is_empty()).map(<[u8]>::trim_ascii)
    })
}

fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

/// A pipeline may be what removes secrets, so its records are not stored without it unasked.
pub(crate) fn pipeline_refusal() -> ApiError {
    let message = "logferry runs no ingest pipelines, so nothing was stored. Do the pipeline's \
                   work in an ETL job, and then remove it or add ?ignore_pipeline=true";
    ApiError::bad("NotSupported", message)
}

fn invalid(message: impl Into<String>) -> ApiError {
    ApiError::bad("PostBodyInvalid", message)
}

#[cfg(test)]
mod tests {
    use logferry_parse::ReadOptions;
    use logferry_record::{Origin, Timestamp};
    use serde_json::Value;

    use super::*;

    fn read(body: &[u8]) -> Result<Bulk<()>, ApiError> {
        let logstore_of = &|index: &str| index.starts_with(char::is_alphabetic).then_some(());
        read_actions(body, &Options { default_index: None, ignores_pipelines: false, logstore_of })
    }

    fn statuses(bulk: &Bulk<()>) -> Vec<u64> {
        let items: Vec<HashMap<String, Value>> =
            serde_json::from_slice(&[b"[", &bulk.items[..], b"]"].concat()).unwrap();
        let results = items.iter().flat_map(HashMap::values);
        results.map(|result| result["status"].as_u64().unwrap()).collect()
    }

    #[test]
    fn an_item_is_created_exactly_if_its_document_becomes_a_record() {
        let actions = [
            (r#"{"index":{"_index":"a"}}"#, true),
            (r#" {"create" : {"_id":"\"1","_index":"b","_type":"t"}}"#, true),
            (r#"{"index":{"_index":"a","_id":7,"pipeline":null}}"#, true),
            (r#"{"update":{"_index":"a"}}"#, false),
            (r#"{"index":{"_index":"../a"}}"#, false),
        ];
        let documents: [(&[u8], bool); 11] = [
            (br#"{"n":1}"#, true),
            (br#"{"delete":{"_index":"a"}}"#, true),
            (b"{ }", true),
            (b"{", true),
            (b"[{},{}]", true),
            (b"{}\r{}", true),
            (b"\x1f\x8b\x08\xff", true),
            (b"\xff\xfea\0", true),
            (b"", false),
            (b" \r", false),
            (b"\xef\xbb\xbf ", false),
        ];
        let options = ReadOptions::default();
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut body, mut expected) = (br#"{"delete":{"_index":"a"}}"#.to_vec(), vec![400]);
            for _ in 0..random.usize(..12) {
                let (action, is_append) = random.choice(actions).unwrap();
                let (document, is_kept) = random.choice(documents).unwrap();
                let gap = random.choice(["\n", "\r\n", "\n\n"]).unwrap();
                body.extend([gap.as_bytes(), action.as_bytes(), b"\n", document, b"\n"].concat());
                expected.push(if is_append && is_kept { 201 } else { 400 });
            }
            let bulk = read(&body).unwrap();
            assert_eq!(statuses(&bulk), expected, "seed {seed}");
            let (mut records, mut rejected) = (0, 0);
            for index in &bulk.indexes {
                let read =
                    options.read_documents(&index.lines, Origin::default(), Timestamp::default);
                records += read.unwrap().1.records;
                rejected += index.faults.rejected;
            }
            let count = |status| expected.iter().filter(|&&it| it == status).count() as u64;
            assert_eq!((records, rejected), (count(201), count(400)), "seed {seed}");
        }
    }

    #[test]
    fn a_body_whose_actions_are_unclear_is_refused_whole() {
        let good = "{\"index\":{\"_index\":\"a\"}}\n{}\n";
        for bad in [
            "{\"n\":1}\n{}\n",
            "{\"index\":{\"_index\":\"a\"}}\n",
            "{\"index\":{\"_index\":\"a\"},\"create\":{}}\n{}\n",
            "{\"index\":{\"_index\":\"a\",\"pipeline\":\"mask\"}}\n{}\n",
        ] {
            assert!(read(format!("{good}{bad}").as_bytes()).is_err(), "{bad}");
        }
        assert!(read(b"{\"index\":{}}\n{}\n").is_err());
    }
}
