//! Authentication and authorization, for every route and for the console.
//!
//! A key is looked up afresh for each request, so one that has been revoked is refused at once by
//! every server on the home.

mod keys;
mod rights;
mod sessions;
pub(crate) mod signature;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use logferry_home::{Home, HomeError};

pub use self::keys::{Credentials, Key, Keys, Secret};
use self::keys::{KeyRing, StoredKey};
pub use self::rights::{Grant, Principal, Right, Scope};
use crate::fresh::{FreshView, lock};

/// Why authentication failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum AccessError {
    /// There is no such key, or the secret is not its own. The caller is not told which.
    #[error("the access key is unknown or revoked, or its secret is wrong")]
    Wrong,
    /// The secret is right, but the key has expired.
    #[error("the access key has expired; `logferry key create` makes a new one")]
    Expired,
    /// The keys could not be read. Try again later.
    #[error(transparent)]
    Home(#[from] HomeError),
}

/// The keys that a server accepts. Its calls may wait for the home.
pub struct Access {
    home: Home,
    /// Keys that exist in this process alone: the environment's root key, and those of functions.
    ephemeral: Mutex<HashMap<String, Arc<StoredKey>>>,
    stored: Option<FreshView<logferry_home::Ledger<KeyRing>>>,
    sign_outs: Option<FreshView<logferry_home::Ledger<sessions::SignOuts>>>,
}

impl Access {
    /// The keys of `home`, and `root`, which may do everything and is not stored.
    pub fn new(home: &Home, root: Option<Credentials>) -> Self {
        let access = Self {
            stored: Some(FreshView::new(keys::ledger(home))),
            sign_outs: Some(FreshView::new(home.ledger(sessions::LEDGER))),
            ..Self::closed(home)
        };
        root.into_iter().for_each(|root| access.add_ephemeral(root, vec![Grant::EVERYTHING]));
        access
    }

    /// Accepts only the keys that are later given to [`Self::add_ephemeral`].
    pub(crate) fn closed(home: &Home) -> Self {
        Self { home: home.clone(), ephemeral: Mutex::default(), stored: None, sign_outs: None }
    }

    pub(crate) fn add_ephemeral(
        &self,
        Credentials { id, secret }: Credentials,
        grants: Vec<Grant>,
    ) {
        let key = Key { id: id.clone(), grants, created: self.home.now(), ..Key::default() };
        lock(&self.ephemeral).insert(id, Arc::new(StoredKey { key, secret }));
    }

    pub(crate) fn remove_ephemeral(&self, id: &str) {
        lock(&self.ephemeral).remove(id);
    }

    /// Fails if the stored keys cannot be read.
    pub(crate) fn check_readable(&self) -> Result<(), HomeError> {
        self.stored
            .iter()
            .try_for_each(|stored| stored.read(|ledger| ledger.refresh().map(drop), |_| ()))
    }

    /// Authenticates with a key's id and secret.
    pub fn sign_in(&self, id: &str, secret: &str) -> Result<Principal, AccessError> {
        self.authenticate(id, |known| known.is(secret))
    }

    /// The key's rights as they are now, for a caller that has signed in earlier.
    pub fn resume(&self, id: &str) -> Result<Principal, AccessError> {
        self.authenticate(id, |_| true)
    }

    /// The key `id`, if the caller shows that it `knows` the secret.
    pub(crate) fn authenticate(
        &self,
        id: &str,
        knows: impl FnOnce(&Secret) -> bool,
    ) -> Result<Principal, AccessError> {
        let ephemeral = lock(&self.ephemeral).get(id).cloned();
        let found = match (ephemeral, &self.stored) {
            (None, Some(stored)) => {
                stored.read(|ledger| ledger.refresh().map(drop), |ledger| ledger.state().get(id))?
            }
            (ephemeral, _) => ephemeral,
        };
        let found = found.filter(|found| knows(&found.secret)).ok_or(AccessError::Wrong)?;
        if found.key.expires.is_some_and(|expires| expires <= self.home.now()) {
            return Err(AccessError::Expired);
        }
        Ok(Principal::new(found.key.id.clone(), found.key.grants.clone()))
    }
}
