//! Finds all that is wrong in a form. The reader of job files stops at its first error, so each
//! setting at fault is taken out in turn and the rest is read again.

use serde_json::{Value, json};

use crate::error::{ConsoleError, ConsoleResult};

const ERRORS_MAX: usize = 12;

/// What `check` gives for `table`, or else `{ errors }`. `stand_ins` has a valid value for each
/// required setting. An error that names no setting is returned as it is, if it is the first.
pub(crate) fn checked(
    mut table: Value,
    stand_ins: &Value,
    check: impl Fn(&Value) -> ConsoleResult,
) -> ConsoleResult {
    let mut next = match check(&table) {
        Err(ConsoleError { key: Some(key), message, .. }) => Some((key, message)),
        other => return other,
    };
    let (mut errors, mut removed) = (Vec::new(), Vec::<String>::new());
    for _ in 0..ERRORS_MAX {
        let Some((key, message)) = next else { break };
        // A setting that was taken out is missed by those that depend on it.
        let misses = |gone: &String| {
            let words = [format!("{gone} ="), format!("`{gone}`")];
            *gone == key || words.iter().any(|word| message.contains(word))
        };
        if !removed.iter().any(misses) {
            errors.push(json!({ "key": key, "message": message }));
        }
        if !take_out(&mut table, &key, stand_ins) {
            break;
        }
        removed.push(key);
        next = check(&table).err().and_then(|error| Some((error.key?, error.message)));
    }
    Ok(json!({ "errors": errors }))
}

/// Removes the setting `key`, or else the table around it. False if that changes nothing.
fn take_out(table: &mut Value, key: &str, stand_ins: &Value) -> bool {
    let Some(table) = table.as_object_mut() else { return false };
    let mut path = key.split('.');
    let outer = path.next().unwrap_or_default();
    let inner = table.get_mut(outer).and_then(Value::as_object_mut).filter(|_| outer != "function");
    if inner.zip(path.next()).is_some_and(|(inner, key)| inner.shift_remove(key).is_some()) {
        return true;
    }
    // A function and its parameters stand or fall together.
    let outer = if outer == "parameter" { "function" } else { outer };
    if outer == "function" {
        table.shift_remove("parameter");
    }
    match stand_ins.get(outer) {
        Some(valid) => table.insert(outer.to_owned(), valid.clone()).as_ref() != Some(valid),
        None => table.shift_remove(outer).is_some(),
    }
}
