//! Listing, splitting and merging shards, and routing the calls that read one.

use logferry_home::{HomeError, Logstore, SHARDS_MAX, ShardInfo};
use logferry_record::{HashKey, ShardId};
use serde_json::{Value, json};

use super::cursors::{self, OpenShard};
use super::pulls;
use super::responses::{not_supported, reply};
use crate::access::Right;
use crate::call::Call;
use crate::error::{ApiError, ApiResult};

fn shown(shard: &ShardInfo) -> Value {
    json!({
        "shardID": shard.id,
        "status": if shard.children.is_empty() { "readwrite" } else { "readonly" },
        "inclusiveBeginKey": shard.range.begin,
        "exclusiveEndKey": shard.range.end,
        "createTime": shard.created.seconds(),
    })
}

fn in_path<'a>(
    call: &Call,
    logstore: &'a Logstore,
    code: &'static str,
) -> Result<&'a ShardInfo, ApiError> {
    let id = call
        .segment("shard")
        .parse()
        .map_err(|_| ApiError::parameter("a shard's id is a whole number"))?;
    logstore.shard(ShardId(id)).map_err(|error| ApiError::bad(code, error.to_string()))
}

pub(super) fn list(call: &Call) -> ApiResult {
    let (logstore, mut listed) = (call.visible_logstore()?, Vec::new());
    for info in &logstore.shards {
        let has_expired = !info.children.is_empty()
            && info.floor.cursor.0 > 0
            && info.floor.cursor == call.home().shard(&logstore, info.id)?.tail()?.end.cursor;
        listed.extend((!has_expired).then(|| shown(info)));
    }
    reply(listed)
}

pub(super) fn read(call: &Call) -> ApiResult {
    let logstore = call.logstore(Right::Read)?;
    let info = in_path(call, &logstore, "ShardNotExist")?;
    let opened = OpenShard { info, shard: call.home().shard(&logstore, info.id)? };
    match call.query.required("type")? {
        "cursor" => cursors::find(call, &opened),
        "cursor_time" => cursors::time(call, &opened),
        "log" | "logs" => pulls::pull(call, &opened),
        _ => Err(not_supported("this type of read; give cursor, cursor_time or log")),
    }
}

pub(super) fn reshard(call: &Call) -> ApiResult {
    let before = call.logstore(Right::Admin)?;
    let (parent, action) =
        (in_path(call, &before, "ParameterInvalid")?, call.query.required("action")?);
    let after = match action {
        "split" => call.api.split_shard(
            &call.principal,
            &before.name,
            parent.id,
            &split_keys(call, parent)?,
        )?,
        "merge" => call.api.merge_shard(&call.principal, &before.name, parent.id)?,
        _ => return Err(not_supported("this action on a shard; give split or merge")),
    };
    let children = &after.shard(parent.id)?.children;
    let ids = match children[..] {
        [child] => [children, &after.shard(child)?.parents[..]].concat(),
        _ => [&[parent.id], &children[..]].concat(),
    };
    reply(
        ids.into_iter()
            .map(|id| after.shard(id).map(shown))
            .collect::<Result<Value, HomeError>>()?,
    )
}

fn split_keys(call: &Call, ShardInfo { range, .. }: &ShardInfo) -> Result<Vec<HashKey>, ApiError> {
    match (call.query.get("key"), call.query.number::<u32>("shardCount")?) {
        (Some(key), _) => Ok(vec![key.to_owned().try_into().map_err(ApiError::parameter)?]),
        (None, None | Some(2)) => Ok(Vec::new()),
        (None, Some(count @ 3..=SHARDS_MAX)) => {
            let width = (range.end.0 - range.begin.0) / u128::from(count);
            Ok((1..count).map(|n| HashKey(range.begin.0 + width * u128::from(n))).collect())
        }
        (None, Some(_)) => {
            Err(ApiError::parameter(format!("shardCount must be 2 to {SHARDS_MAX}")))
        }
    }
}
