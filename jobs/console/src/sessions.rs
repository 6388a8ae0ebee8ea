//! Console sessions. A browser holds a random token and never keeps the key's secret.
//! Sessions live in this process's memory, and only say which key to look up.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use logferry_record::Timestamp;

pub(crate) const LIFETIME: Duration = Duration::from_hours(12);
/// Past this a key's oldest session ends. One key cannot push out those of another.
const SESSIONS_PER_KEY_MAX: usize = 100;

struct Session {
    key_id: String,
    ends: Timestamp,
}

#[derive(Default)]
pub(crate) struct Sessions(Mutex<HashMap<String, Session>>);

impl Sessions {
    fn by_token(&self) -> MutexGuard<'_, HashMap<String, Session>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the new session's token.
    pub fn begin(&self, key_id: &str, now: Timestamp) -> String {
        let word = |_| format!("{:016x}", getrandom::u64().expect("the system has random numbers"));
        let (token, mut sessions) = (String::from_iter((0..4).map(word)), self.by_token());
        sessions.retain(|_, session| now < session.ends);
        let own = || sessions.iter().filter(|(_, session)| session.key_id == key_id);
        if own().count() >= SESSIONS_PER_KEY_MAX
            && let Some(oldest) =
                own().min_by_key(|(_, it)| it.ends).map(|(token, _)| token.clone())
        {
            sessions.remove(&oldest);
        }
        sessions.insert(token.clone(), Session { key_id: key_id.to_owned(), ends: now + LIFETIME });
        token
    }

    pub fn key_of(&self, token: &str, now: Timestamp) -> Option<String> {
        self.by_token().get(token).filter(|it| now < it.ends).map(|it| it.key_id.clone())
    }

    pub fn end(&self, token: &str) {
        self.by_token().remove(token);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_ends_with_time_or_when_its_own_key_has_too_many() {
        let (sessions, start) = (Sessions::default(), Timestamp::default());
        let [other, first] = ["other", "busy"].map(|key| sessions.begin(key, start));
        let later = start + Duration::from_secs(1);
        (0..SESSIONS_PER_KEY_MAX).for_each(|_| _ = sessions.begin("busy", later));
        assert_eq!(sessions.key_of(&first, later), None);
        assert_eq!(sessions.key_of(&other, later).as_deref(), Some("other"));
        assert_eq!(sessions.key_of(&other, start + LIFETIME), None);
    }
}
