//! Access keys as the home keeps them, in the ledger `keys`.
//!
//! A signature can only be checked with the secret itself, so that is what is stored. Nothing here
//! gives a secret out again after the call that made it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use logferry_home::{Home, HomeError, Ledger, State};
use logferry_record::Timestamp;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::rights::Grant;

const ROOT_NAME: &str = "root";

/// Text that must not reach a log.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// The text.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub(super) fn is(&self, guess: &str) -> bool {
        self.0.as_bytes().ct_eq(guess.as_bytes()).into()
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(secret)")
    }
}

/// What a client is configured with.
#[derive(Clone, Debug)]
pub struct Credentials {
    /// The key's id.
    pub id: String,
    /// Its secret.
    pub secret: Secret,
}

impl Credentials {
    pub(crate) fn random() -> Self {
        let hex = |words: usize| -> String {
            let word = |_| getrandom::u32().expect("the system has random numbers");
            (0..words).map(word).map(|word| format!("{word:08x}")).collect()
        };
        Self { id: format!("LF{}", hex(2).to_uppercase()), secret: hex(5).into() }
    }
}

/// All of a key but its secret.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Key {
    /// What clients and logs know it by.
    pub id: String,
    /// A description of its purpose.
    pub name: String,
    /// What it may do.
    pub grants: Vec<Grant>,
    /// When it was made.
    pub created: Timestamp,
    /// When it stops working.
    pub expires: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredKey {
    pub key: Key,
    pub secret: Secret,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct KeyRing {
    keys: BTreeMap<String, Arc<StoredKey>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Event {
    Create(Arc<StoredKey>),
    Revoke(String),
}

impl KeyRing {
    pub fn get(&self, id: &str) -> Option<Arc<StoredKey>> {
        self.keys.get(id).cloned()
    }
}

impl State for KeyRing {
    type Event = Event;

    fn apply(&mut self, _: u64, event: Event) {
        match event {
            Event::Create(new) => self.keys.insert(new.key.id.clone(), new),
            Event::Revoke(id) => self.keys.remove(&id),
        };
    }
}

pub(super) fn ledger(home: &Home) -> Ledger<KeyRing> {
    home.ledger("keys")
}

/// Makes, lists and revokes the keys of a home.
pub struct Keys<'a>(pub &'a Home);

impl Keys<'_> {
    /// Stores a new key.
    pub fn create(
        &self,
        name: &str,
        grants: Vec<Grant>,
        expires: Option<Timestamp>,
    ) -> Result<(Key, Secret), HomeError> {
        let new = self.draft(name, grants, expires);
        ledger(self.0).update(|_| Ok::<_, HomeError>(Some(Event::Create(new.clone()))))?;
        Ok((new.key.clone(), new.secret.clone()))
    }

    /// Stores a key called `root` that may do everything, unless another key already may.
    pub fn create_root(&self) -> Result<Option<Credentials>, HomeError> {
        let (new, mut ledger) =
            (self.draft(ROOT_NAME, vec![Grant::EVERYTHING], None), ledger(self.0));
        ledger.update(|key_ring| {
            let has_root =
                key_ring.keys.values().any(|stored| stored.key.grants.contains(&Grant::EVERYTHING));
            Ok::<_, HomeError>((!has_root).then(|| Event::Create(new.clone())))
        })?;
        let made = ledger.state().get(&new.key.id);
        Ok(made.map(|made| Credentials { id: made.key.id.clone(), secret: made.secret.clone() }))
    }

    fn draft(&self, name: &str, grants: Vec<Grant>, expires: Option<Timestamp>) -> Arc<StoredKey> {
        let Credentials { id, secret } = Credentials::random();
        let key = Key { id, name: name.to_owned(), grants, created: self.0.now(), expires };
        Arc::new(StoredKey { key, secret })
    }

    /// The keys, oldest first.
    pub fn list(&self) -> Result<Vec<Key>, HomeError> {
        let mut keys: Vec<_> =
            ledger(self.0).refresh()?.keys.values().map(|it| it.key.clone()).collect();
        keys.sort_by_key(|key| key.created);
        Ok(keys)
    }

    /// Removes a key. No request that begins after this is accepted with it.
    pub fn revoke(&self, id: &str) -> Result<(), HomeError> {
        ledger(self.0).update(|key_ring| match key_ring.get(id) {
            Some(_) => Ok(Some(Event::Revoke(id.to_owned()))),
            // What was given may be a secret, so it is not repeated.
            None => Err(HomeError::NotFound(
                "no key has that id; `logferry key list` shows those in this home".into(),
                logferry_home::Missing::Other,
            )),
        })
    }
}
