//! Consumer groups. Groups and checkpoints are durable, in the ledger `consumers` of their
//! logstore. Who holds which shard is in this server's memory, and is rebuilt from heartbeats.

mod membership;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use logferry_home::{Id, Ledger, Logstore, Name, State};
use logferry_record::{Cursor, ShardId, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::membership::{Heartbeat, KeyCount, Membership};
use super::cursors;
use super::responses::{done, not_supported, reply};
use crate::access::Right;
use crate::call::Call;
use crate::error::{ApiError, ApiResult};
use crate::fresh::lock;
use crate::lenient::{number, or_default};

const INVALID: &str = "JsonInfoInvalid";
const GROUPS_MAX: usize = 100;
const CONSUMER_BYTES_MAX: usize = 256;
const TIMEOUT_SECONDS_DEFAULT: u64 = 60;
const TIMEOUT_SECONDS_MAX: u64 = 86_400;
/// In all groups together.
const CONSUMERS_PER_KEY_MAX: usize = 10_000;
const TRIM_EVERY: u64 = 4096;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Settings {
    timeout_seconds: u64,
    /// Whether a shard waits until its parents have been consumed.
    in_order: bool,
    created: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
struct Checkpoint {
    cursor: Cursor,
    consumer: String,
    time: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Group {
    settings: Settings,
    checkpoints: BTreeMap<ShardId, Checkpoint>,
}

#[derive(Default, Serialize, Deserialize)]
struct Groups(BTreeMap<String, Group>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Event {
    Put(String, Settings),
    Remove(String),
    Checkpoint(String, ShardId, Checkpoint),
}

impl State for Groups {
    type Event = Event;

    fn apply(&mut self, _: u64, event: Event) {
        match event {
            Event::Put(name, settings) => {
                let new = Group { settings, checkpoints: BTreeMap::new() };
                self.0.entry(name).or_insert(new).settings = settings;
            }
            Event::Remove(name) => drop(self.0.remove(&name)),
            Event::Checkpoint(name, shard, checkpoint) => {
                self.0.get_mut(&name).map(|group| group.checkpoints.insert(shard, checkpoint));
            }
        }
    }
}

impl Groups {
    fn get(&self, name: &str) -> Result<&Group, ApiError> {
        let missing = || {
            ApiError::missing(
                "ConsumerGroupNotExist",
                format!("there is no consumer group {name:?}"),
            )
        };
        self.0.get(name).ok_or_else(missing)
    }
}

/// One logstore's groups.
struct LogstoreGroups {
    ledger: Ledger<Groups>,
    memberships: HashMap<String, Membership>,
}

/// The groups of every logstore that this server has been asked about.
#[derive(Default)]
struct ConsumerGroups(Mutex<HashMap<Id, Arc<Mutex<LogstoreGroups>>>>);

#[derive(Default)]
struct KeyCounts(Mutex<HashMap<String, KeyCount>>);

/// The count of the caller's consumers. At the limit, those that have timed out are removed first.
fn key_count(call: &Call) -> KeyCount {
    let id = call.principal.key_id().to_owned();
    let counts = call.api.state::<KeyCounts>();
    let mut counts = lock(&counts.0);
    counts.retain(|_, count| Arc::strong_count(count) > 1);
    let count = counts.entry(id).or_default().clone();
    drop(counts);
    if Arc::strong_count(&count) > CONSUMERS_PER_KEY_MAX {
        let all = Vec::from_iter(lock(&call.api.state::<ConsumerGroups>().0).values().cloned());
        for groups in all {
            let now = call.home().now();
            lock(&groups).memberships.values_mut().for_each(|group| group.remove_expired(now));
        }
    }
    count
}

/// Calls `work` with the current groups of the logstore in the path.
fn with_groups(
    call: &Call,
    right: Right,
    work: impl FnOnce(&Logstore, &mut LogstoreGroups) -> ApiResult,
) -> ApiResult {
    let logstore = call.logstore(right)?;
    let store = {
        let all = call.api.state::<ConsumerGroups>();
        let mut by_logstore = lock(&all.0);
        if !by_logstore.contains_key(&logstore.id) {
            by_logstore.retain(|&id, _| call.home().catalog().logstore_by_id(id).is_ok());
        }
        let ledger = || call.home().ledger(&format!("{}/consumers", logstore.folder()));
        let new =
            || Mutex::new(LogstoreGroups { ledger: ledger(), memberships: HashMap::new() }).into();
        by_logstore.entry(logstore.id).or_insert_with(new).clone()
    };
    let store = &mut *lock(&store);
    store.ledger.refresh()?;
    work(&logstore, store)
}

impl LogstoreGroups {
    fn append(&mut self, mut decide: impl FnMut(&Groups) -> Result<Event, ApiError>) -> ApiResult {
        self.ledger.update(|groups| decide(groups).map(Some))?;
        if self.ledger.next().is_multiple_of(TRIM_EVERY) {
            // Only space is at stake, and the next trim takes in this one.
            self.ledger.trim(self.ledger.next()).ok();
        }
        done()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    #[serde(deserialize_with = "or_default")]
    consumer_group: String,
    #[serde(deserialize_with = "number")]
    timeout: Option<u64>,
    order: Option<bool>,
}

impl Request {
    fn over(&self, old: Settings) -> Result<Settings, ApiError> {
        match self.timeout.unwrap_or(old.timeout_seconds) {
            timeout_seconds @ 1..=TIMEOUT_SECONDS_MAX => Ok(Settings {
                timeout_seconds,
                in_order: self.order.unwrap_or(old.in_order),
                ..old
            }),
            _ => Err(ApiError::bad(
                INVALID,
                format!("timeout must be 1 to {TIMEOUT_SECONDS_MAX} seconds"),
            )),
        }
    }
}

/// A reader may create and update a group, since consumer libraries do both as they start.
pub(super) fn create(call: &Call) -> ApiResult {
    with_groups(call, Right::Read, |_, store| {
        let request: Request = call.json(INVALID)?;
        let (name, created) = (&request.consumer_group, call.home().now());
        Name::new(name, name).map_err(|message| ApiError::bad(INVALID, message))?;
        let settings = request.over(Settings {
            timeout_seconds: TIMEOUT_SECONDS_DEFAULT,
            in_order: false,
            created,
        })?;
        store.append(|Groups(groups)| match groups.len() {
            _ if groups.contains_key(name) => Err(ApiError::bad(
                "ConsumerGroupAlreadyExist",
                format!("consumer group {name} exists already"),
            )),
            GROUPS_MAX.. => Err(ApiError::bad(
                "ConsumerGroupQuotaExceed",
                format!("a logstore can have {GROUPS_MAX} consumer groups; delete one"),
            )),
            _ => Ok(Event::Put(name.clone(), settings)),
        })
    })
}

pub(super) fn update(call: &Call) -> ApiResult {
    with_groups(call, Right::Read, |_, store| {
        let (request, name): (Request, _) = (call.json(INVALID)?, call.segment("group"));
        store.append(|groups| {
            Ok(Event::Put(name.to_owned(), request.over(groups.get(name)?.settings)?))
        })
    })
}

pub(super) fn delete(call: &Call) -> ApiResult {
    with_groups(call, Right::Admin, |_, store| {
        let name = call.segment("group");
        store.memberships.remove(name);
        store.append(|groups| groups.get(name).map(|_| Event::Remove(name.to_owned())))
    })
}

pub(super) fn list(call: &Call) -> ApiResult {
    with_groups(call, Right::Read, |_, store| {
        let shown = store.ledger.state().0.iter().map(|(name, Group { settings, .. })| {
            json!({ "name": name, "timeout": settings.timeout_seconds, "order": settings.in_order })
        });
        reply(shown.collect::<Value>())
    })
}

/// A shard with no checkpoint still gets an entry, which the Python consumer needs.
pub(super) fn checkpoints(call: &Call) -> ApiResult {
    with_groups(call, Right::Read, |logstore, store| {
        let group = store.ledger.state().get(call.segment("group"))?;
        // Some SDKs ask for all shards with -1.
        let wanted = call.query.number::<i64>("shard")?.filter(|&id| id >= 0);
        let shards = logstore
            .shards
            .iter()
            .filter(|shard| wanted.is_none_or(|id| id == i64::from(shard.id.0)));
        let shown = shards.map(|shard| {
            let saved = group.checkpoints.get(&shard.id);
            json!({
                "shard": shard.id,
                "checkpoint": saved.map(|it| cursors::encode(it.cursor)).unwrap_or_default(),
                "updateTime": saved.map_or(0, |it| it.time.nanos() / 1000),
                "consumer": saved.map_or("", |it| &it.consumer),
            })
        });
        reply(shown.collect::<Value>())
    })
}

pub(super) fn report(call: &Call) -> ApiResult {
    let key_count = key_count(call);
    with_groups(call, Right::Read, |logstore, store| {
        let consumer = call.query.get("consumer").unwrap_or_default();
        if consumer.len() > CONSUMER_BYTES_MAX {
            return Err(ApiError::parameter(format!(
                "consumer is over {CONSUMER_BYTES_MAX} bytes"
            )));
        }
        match call.query.required("type")? {
            "heartbeat" => {
                heartbeat(call, logstore, store, call.query.required("consumer")?, key_count)
            }
            "checkpoint" => checkpoint(call, logstore, store, consumer),
            _ => Err(not_supported("this type of report; give heartbeat or checkpoint")),
        }
    })
}

fn heartbeat(
    call: &Call,
    logstore: &Logstore,
    store: &mut LogstoreGroups,
    consumer: &str,
    key_count: KeyCount,
) -> ApiResult {
    let (name, now, started) = (call.segment("group"), call.home().now(), call.api.started);
    let group = store.ledger.state().get(name)?;
    let is_new = store.memberships.get(name).and_then(|it| it.shards_of(consumer)).is_none();
    // The table and this call hold a reference each.
    if is_new
        && Arc::strong_count(&key_count) - 2 >= CONSUMERS_PER_KEY_MAX
        && !call.principal.is_root()
    {
        return Err(ApiError::parameter(format!(
            "a key can have {CONSUMERS_PER_KEY_MAX} live consumers"
        )));
    }
    let timeout = Duration::from_secs(group.settings.timeout_seconds);
    let mut holds: BTreeSet<ShardId> = call.json::<Option<_>>(INVALID)?.unwrap_or_default();
    holds.retain(|&id| logstore.shard(id).is_ok());
    let heartbeat = Heartbeat {
        consumer,
        holds,
        open: open_shards(call, logstore, group)?,
        now,
        timeout,
        is_recovering: group.settings.created < started && now < started + timeout,
        key_count,
    };
    reply(json!(store.memberships.entry(name.to_owned()).or_default().heartbeat(heartbeat)?))
}

/// The shards that are to be consumed now.
fn open_shards(
    call: &Call,
    logstore: &Logstore,
    group: &Group,
) -> Result<BTreeSet<ShardId>, ApiError> {
    // Parents come before their children, so one pass does.
    let (mut open, mut consumed) = (BTreeSet::new(), BTreeSet::new());
    for info in &logstore.shards {
        if group.settings.in_order && !info.parents.iter().all(|id| consumed.contains(id)) {
            continue;
        }
        let saved = group.checkpoints.get(&info.id).map(|it| it.cursor).unwrap_or_default();
        // Sealing finishes a split that was cut short, and otherwise only reads the end.
        let is_consumed = !info.children.is_empty()
            && saved.max(info.floor.cursor)
                >= call.home().shard(logstore, info.id)?.seal()?.end.cursor;
        if is_consumed { &mut consumed } else { &mut open }.insert(info.id);
    }
    Ok(open)
}

fn checkpoint(
    call: &Call,
    logstore: &Logstore,
    store: &mut LogstoreGroups,
    consumer: &str,
) -> ApiResult {
    #[derive(Deserialize)]
    struct Request {
        shard: ShardId,
        checkpoint: String,
    }
    let (Request { shard, checkpoint }, name) = (call.json(INVALID)?, call.segment("group"));
    store.ledger.state().get(name)?;
    logstore.shard(shard).map_err(|error| ApiError::missing("ShardNotExist", error.to_string()))?;
    let end = call.home().shard(logstore, shard)?.tail()?.end.cursor;
    let cursor = cursors::decode(&checkpoint).ok().filter(|&cursor| cursor <= end);
    let cursor = cursor.ok_or_else(|| {
        ApiError::bad("InvalidShardCheckPoint", "the checkpoint is no cursor of this shard")
    })?;
    let is_forced =
        call.query.get("forceSuccess").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    let holds = store.memberships.get(name).and_then(|membership| membership.shards_of(consumer));
    if !is_forced && !holds.is_some_and(|holds| holds.contains(&shard)) {
        let (status, code) = match holds {
            None => (StatusCode::NOT_FOUND, "ConsumerNotExist"),
            Some(_) => (StatusCode::BAD_REQUEST, "ConsumerNotMatch"),
        };
        return Err(ApiError::new(
            status,
            code,
            format!("consumer {consumer:?} does not hold shard {shard}"),
        ));
    }
    let checkpoint = Checkpoint { cursor, consumer: consumer.to_owned(), time: call.home().now() };
    store.append(|groups| {
        groups.get(name).map(|_| Event::Checkpoint(name.to_owned(), shard, checkpoint.clone()))
    })
}
