//! `key`: makes, lists and revokes access keys. Running servers follow from their next request.

use std::time::Duration;

use clap::{Args, Subcommand};
use logferry_server::{Grant, Key, Keys, Right, Scope};
use logferry_spec::parse_duration;
use serde::Serialize;
use serde_json::json;

use crate::error::CommandResult;
use crate::global::Global;
use crate::output::{moment, print, table};

#[derive(Subcommand)]
pub enum Action {
    /// Make a key, and show its secret this once
    Create {
        /// What it is for
        name: Option<String>,
        #[command(flatten)]
        rights: Rights,
        /// How long it works [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        expires_in: Option<Duration>,
    },
    /// List the keys, without their secrets
    List,
    /// Refuse a key from now on
    Revoke { id: String },
}

#[derive(Args)]
#[group(required = true, multiple = true)]
pub struct Rights {
    /// Where it may read: a logstore, 'PROJECT/*' or '*'. Each right can be given several times
    #[arg(long, value_name = "SCOPE")]
    read: Vec<Scope>,
    /// Where it may append records
    #[arg(long, value_name = "SCOPE")]
    write: Vec<Scope>,
    /// Where it may do both, and manage logstores and jobs
    #[arg(long, value_name = "SCOPE")]
    admin: Vec<Scope>,
}

#[derive(Serialize)]
struct Shown {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
    name: String,
    grants: Vec<Grant>,
    created: String,
    expires: Option<String>,
}

impl From<Key> for Shown {
    fn from(Key { id, name, grants, created, expires }: Key) -> Self {
        Self {
            id,
            secret: None,
            name,
            grants,
            created: moment(created),
            expires: expires.map(moment),
        }
    }
}

pub fn run(global: &Global, action: Action) -> CommandResult {
    let home = global.open_home()?;
    let keys = Keys(&home);
    match action {
        Action::Create { name, rights: Rights { read, write, admin }, expires_in } => {
            let rights = [(Right::Read, read), (Right::Write, write), (Right::Admin, admin)];
            let grants = rights.into_iter().flat_map(|(right, scopes)| {
                scopes.into_iter().map(move |scope| Grant { right, scope })
            });
            let expires = expires_in.map(|life| home.now() + life);
            let (key, secret) =
                keys.create(&name.unwrap_or_default(), grants.collect(), expires)?;
            let shown = Shown { secret: Some(secret.reveal().to_owned()), ..key.into() };
            print(global, &shown, |key| format!("id      {}\nsecret  {}", key.id, secret.reveal()))
        }
        Action::List => {
            print(global, &Vec::from_iter(keys.list()?.into_iter().map(Shown::from)), |keys| {
                let rows = keys.iter().map(|key| {
                    let rights = Vec::from_iter(
                        key.grants.iter().map(|it| format!("{} {}", it.right, it.scope)),
                    );
                    let expires = key.expires.clone().unwrap_or_else(|| "never".to_owned());
                    [
                        key.id.clone(),
                        key.name.clone(),
                        rights.join(", "),
                        key.created.clone(),
                        expires,
                    ]
                });
                table(
                    ["ID", "NAME", "RIGHTS", "CREATED", "EXPIRES"],
                    rows,
                    &format!("no keys in {home}"),
                )
            })
        }
        Action::Revoke { id } => {
            keys.revoke(&id)?;
            print(global, &json!({ "key": id, "action": "revoked" }), |_| {
                format!("revoked key {id}")
            })
        }
    }
}
