//! Console sessions. A token names a key and an end time, and is signed with that key's secret. So
//! every server on the home accepts it, and signing in works even when the home takes no writes.
//!
//! Only signing out is stored, in the ledger `sign-outs`, until the session would have ended anyway.

use std::collections::{BTreeMap, BTreeSet};

use hmac::{Hmac, Mac};
use logferry_home::{HomeError, State};
use logferry_record::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::{Access, AccessError, Principal, Secret};

pub(super) const LEDGER: &str = "sign-outs";
/// Past this, all of a key's sessions up to its oldest sign-out end. Other keys are not affected.
const SIGN_OUTS_PER_KEY_MAX: usize = 100;

/// What a token says.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Session {
    key_id: String,
    ends: Timestamp,
    nonce: u64,
}

impl Session {
    fn signature(&self, secret: &Secret) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(secret.reveal().as_bytes());
        let mac = mac.expect("HMAC takes a key of any length");
        mac.chain_update("logferry console session\n").chain_update(self.text())
    }

    fn text(&self) -> String {
        hex::encode(serde_json::to_vec(self).expect("plain data serialises"))
    }

    fn parse(token: &str) -> Option<(Self, Vec<u8>)> {
        let (session, signature) = token.split_once('.')?;
        let session = serde_json::from_slice(&hex::decode(session).ok()?).ok()?;
        Some((session, hex::decode(signature).ok()?))
    }
}

/// The sessions that were ended early, by key.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SignOuts(BTreeMap<String, OfKey>);

#[derive(Default, Serialize, Deserialize)]
struct OfKey {
    /// Each by its end and its nonce.
    sessions: BTreeSet<(Timestamp, u64)>,
    /// Every session that ends by this time is over too.
    all_until: Timestamp,
}

impl SignOuts {
    fn has(&self, Session { key_id, ends, nonce }: &Session) -> bool {
        let has = |own: &OfKey| *ends <= own.all_until || own.sessions.contains(&(*ends, *nonce));
        self.0.get(key_id).is_some_and(has)
    }
}

impl State for SignOuts {
    /// A session, and when it was signed out.
    type Event = (Session, Timestamp);

    fn apply(&mut self, _: u64, (Session { key_id, ends, nonce }, now): Self::Event) {
        let own = self.0.entry(key_id).or_default();
        own.sessions.insert((ends, nonce));
        if own.sessions.len() > SIGN_OUTS_PER_KEY_MAX {
            own.all_until = own.sessions.pop_first().unwrap_or_default().0;
        }
        self.0.retain(|_, own| {
            own.sessions.retain(|&(ends, _)| now < ends);
            !own.sessions.is_empty()
        });
    }
}

impl Access {
    /// A token for a caller that has shown the secret of the key `id`.
    pub fn begin_session(&self, id: &str, ends: Timestamp) -> Result<String, AccessError> {
        let nonce = getrandom::u64().expect("the system has random numbers");
        let (session, mut token) = (Session { key_id: id.to_owned(), ends, nonce }, String::new());
        self.authenticate(id, |secret| {
            let signature = session.signature(secret).finalize().into_bytes();
            token = format!("{}.{}", session.text(), hex::encode(signature));
            true
        })?;
        Ok(token)
    }

    /// The rights that the key of `token` has now, unless its session is over.
    pub fn resume_session(&self, token: &str) -> Result<Option<Principal>, AccessError> {
        let (Some((session, signature)), Some(sign_outs)) =
            (Session::parse(token), &self.sign_outs)
        else {
            return Ok(None);
        };
        let is_signed =
            |secret: &Secret| session.signature(secret).verify_slice(&signature).is_ok();
        let principal = self.authenticate(&session.key_id, is_signed)?;
        let is_over = session.ends <= self.home.now()
            || sign_outs.read(|it| it.refresh().map(drop), |it| it.state().has(&session))?;
        Ok((!is_over).then_some(principal))
    }

    /// Ends the session of `token` on every server, if it is not over already.
    pub fn end_session(&self, token: &str) -> Result<(), HomeError> {
        let session = match (self.resume_session(token), Session::parse(token)) {
            (Err(AccessError::Home(error)), _) => return Err(error),
            (Ok(Some(_)), Some((session, _))) => session,
            _ => return Ok(()),
        };
        let mut ledger = self.home.ledger::<SignOuts>(LEDGER);
        ledger.update(|_| Ok::<_, HomeError>(Some((session.clone(), self.home.now()))))?;
        // A failure only leaves space in use.
        ledger.trim(ledger.next()).ok();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn sign_outs_are_bounded_and_none_is_forgotten_early() {
        let at = |seconds| Timestamp::default() + Duration::from_secs(seconds);
        let session = |key: &str, n| Session { key_id: key.into(), ends: at(1000 + n), nonce: n };
        let mut ended = SignOuts::default();
        (0..300).for_each(|n| ended.apply(n, (session("busy", n), at(0))));
        assert!((0..300).all(|n| ended.has(&session("busy", n))));
        assert_eq!(ended.0["busy"].sessions.len(), SIGN_OUTS_PER_KEY_MAX);
        assert!(!ended.has(&session("busy", 300)) && !ended.has(&session("other", 0)));
        ended.apply(300, (session("other", 5000), at(2000)));
        assert_eq!(Vec::from_iter(ended.0.keys()), ["other"]);
    }
}
