//! Making, listing and revoking access keys. Only a root key may, since a new key outlives its maker.

use logferry_server::{Grant, Key, Keys, Right, Scope};
use logferry_spec::parse_duration;
use serde::Deserialize;
use serde_json::json;

use crate::call::Call;
use crate::error::{ConsoleError, ConsoleResult};

pub(crate) fn list(call: &Call) -> ConsoleResult {
    call.require_root()?;
    let now = call.home().now();
    let shown = |Key { id, name, grants, created, expires }| {
        json!({
            "id": id,
            "name": name,
            "grants": grants,
            "created": created.to_string(),
            "expires": expires.map(|time| time.to_string()),
            "has_expired": expires.is_some_and(|time| time <= now),
        })
    };
    Ok(Keys(call.home()).list()?.into_iter().map(shown).collect())
}

/// Answers with the key and its secret, or with `{ errors }`.
pub(crate) fn create(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    struct Arguments {
        name: String,
        read: Vec<String>,
        write: Vec<String>,
        admin: Vec<String>,
        expires_in: Option<String>,
    }
    call.require_root()?;
    let Arguments { name, read, write, admin, expires_in } = call.arguments()?;
    let (mut grants, mut errors) = (Vec::new(), Vec::new());
    for (right, scopes) in [(Right::Read, read), (Right::Write, write), (Right::Admin, admin)] {
        for scope in scopes {
            match scope.parse::<Scope>() {
                Ok(scope) => grants.push(Grant { right, scope }),
                Err(message) => errors.push(json!({ "key": right, "message": message })),
            }
        }
    }
    if grants.is_empty() && errors.is_empty() {
        errors.push(json!({ "key": "read", "message": "give the key at least one right" }));
    }
    let life = expires_in.as_deref().map(parse_duration).transpose();
    errors.extend(life.as_ref().err().map(|it| json!({ "key": "expires_in", "message": it })));
    let (Ok(life), true) = (life, errors.is_empty()) else {
        return Ok(json!({ "errors": errors }));
    };
    let expires = life.map(|life| call.home().now() + life);
    let (key, secret) = Keys(call.home()).create(&name, grants, expires)?;
    tracing::info!(new = key.id, key = call.principal.key_id(), "made a key in the console");
    Ok(json!({ "id": key.id, "secret": secret.reveal() }))
}

pub(crate) fn revoke(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    struct Arguments {
        id: String,
    }
    call.require_root()?;
    let Arguments { id } = call.arguments()?;
    if id == call.principal.key_id() {
        return Err(ConsoleError::bad("sign in with another key to revoke this one"));
    }
    Keys(call.home()).revoke(&id)?;
    tracing::info!(revoked = id, key = call.principal.key_id(), "revoked a key in the console");
    Ok(json!({}))
}
