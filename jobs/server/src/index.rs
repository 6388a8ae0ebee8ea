//! A logstore's index, which here is only settings: nothing is built, and every field can be
//! searched without one.
//!
//! It is stored as the client sent it, in the ledger `index` of its logstore. Its delimiters and
//! case settings apply to the next search, of old records and new ones alike.

use std::collections::BTreeMap;

use logferry_home::{Home, HomeError, Ledger, Logstore, State};
use logferry_query::{Index, Tokenizer};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// An index in Log Service's form.
pub(crate) type Definition = Map<String, Value>;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct StoredIndex {
    pub definition: Option<Definition>,
}

impl State for StoredIndex {
    /// Each event replaces the state.
    type Event = Self;

    fn apply(&mut self, _: u64, new: Self) {
        *self = new;
    }
}

pub(crate) fn ledger(home: &Home, logstore: &Logstore) -> Ledger<StoredIndex> {
    home.ledger(&format!("{}/index", logstore.folder()))
}

/// The settings for a search of `logstore`: its index's, or else the defaults.
pub fn load_index(home: &Home, logstore: &Logstore) -> Result<Index, HomeError> {
    let mut ledger = ledger(home, logstore);
    let Some(definition) = &ledger.refresh()?.definition else { return Ok(Index::default()) };
    settings_of(definition).map_err(|error| {
        HomeError::Damaged(format!("logstore {}: its index is not valid: {error}", logstore.name))
    })
}

/// The members that matter of the full-text index, or of one field's. Clients send null for unset.
#[derive(Deserialize)]
struct Part {
    #[serde(rename = "type")]
    kind: Option<Kind>,
    token: Option<Vec<String>>,
    #[serde(rename = "caseSensitive")]
    case_sensitive: Option<bool>,
    chn: Option<bool>,
    json_keys: Option<BTreeMap<String, Part>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Text,
    Long,
    Double,
    Json,
}

impl Part {
    fn tokenizer(&self) -> Result<Tokenizer, String> {
        // A number is one token, even where a dot or a minus is a delimiter.
        let tokens = self.token.iter().flatten().filter(|it| !it.is_empty() && !self.is_number());
        let delimiters: Vec<_> = tokens.map(|it| delimiter(it)).collect::<Result<_, _>>()?;
        Ok(Tokenizer::new(delimiters, self.case_sensitive == Some(true), self.chn == Some(true)))
    }

    fn is_number(&self) -> bool {
        matches!(self.kind, Some(Kind::Long | Kind::Double))
    }
}

fn delimiter(token: &str) -> Result<char, String> {
    match token {
        // Settings files often escape these once too often.
        r"\n" => Ok('\n'),
        r"\r" => Ok('\r'),
        r"\t" => Ok('\t'),
        _ => {
            token.parse().map_err(|_| format!("each token is one character, and {token:?} is not"))
        }
    }
}

/// What `definition` means for searches, or what is wrong with it.
pub(crate) fn settings_of(definition: &Definition) -> Result<Index, String> {
    let member = |name| definition.get(name).unwrap_or(&Value::Null);
    let mut index = Index::default();
    let line = Option::<Part>::deserialize(member("line")).map_err(|it| format!("line: {it}"))?;
    if let Some(line) = line {
        index.full_text = line.tokenizer()?;
    }
    let keys = Option::<BTreeMap<String, Part>>::deserialize(member("keys"));
    for (name, key) in keys.map_err(|error| format!("keys: {error}"))?.into_iter().flatten() {
        // Any other path in a JSON field has that field's settings.
        let paths = key.json_keys.iter().flatten();
        for (path, leaf) in paths.filter(|(_, leaf)| leaf.is_number() || leaf.token.is_some()) {
            index.fields.insert(format!("{name}.{path}"), leaf.tokenizer()?);
        }
        index.fields.insert(name, key.tokenizer()?);
    }
    Ok(index)
}
