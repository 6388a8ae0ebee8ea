//! A `python` function: a Function Compute handler, in one child process for each call.
//!
//! It is given no records. It pulls its range through the Log Service API, and writes through it,
//! with a key that lasts as long as the call. So what it writes is written at least once.

use std::iter;
use std::path::Path;
use std::sync::OnceLock;

use logferry_record::SettingError;
use logferry_transform::Parameter;
use serde_json::Value;

use crate::attempt::Attempt;
use crate::call::Call;
use crate::command::Command;
use crate::error::CallError;
use crate::event::event;
use crate::streaming::OutputParser;

const RUNTIME: &str = include_str!("python_runtime.py");
/// A parameter with this value is given the endpoint, whose port nobody can know beforehand.
const ENDPOINT_MARK: &str = "{endpoint}";

/// One call's access to the Log Service API. Dropping it revokes the key.
pub struct TemporaryKey {
    /// What the SDK is given as its endpoint.
    pub endpoint: String,
    /// The key's id.
    pub key_id: String,
    /// Its secret.
    pub secret: String,
    /// Makes it stop working.
    pub revoke: Box<dyn Fn() + Send>,
}

impl Drop for TemporaryKey {
    fn drop(&mut self) {
        (self.revoke)();
    }
}

type KeyIssuer = Box<dyn Fn(&Call) -> Result<TemporaryKey, String> + Send + Sync>;

static KEY_ISSUER: OnceLock<KeyIssuer> = OnceLock::new();

/// Sets what issues keys to handlers. The server depends on this crate, so it is passed in.
pub fn set_key_issuer(
    issuer: impl Fn(&Call) -> Result<TemporaryKey, String> + Send + Sync + 'static,
) {
    KEY_ISSUER.get_or_init(|| Box::new(issuer));
}

pub(crate) struct Handler(pub Command);

impl Handler {
    pub fn new(step: usize, handler: &str, directory: &Path) -> Result<Self, SettingError> {
        let is_word = |word: &str| {
            !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
        };
        if !handler.contains('.') || !handler.split('.').all(is_word) || handler.ends_with(".py") {
            let message =
                "give MODULE.FUNCTION, such as \"index.handler\" for `handler` in index.py";
            return Err(SettingError::new("function.python", message));
        }
        let words = ["python3", "-u", "-c", RUNTIME, handler].map(str::to_owned);
        let mut command = Command::new(step, &words, directory)?;
        command.label = format!("the Python handler {handler}");
        Ok(Self(command))
    }

    pub fn call(
        &self,
        attempt: &mut Attempt,
        event_call: &Call,
        parameter: &Parameter,
        parser: OutputParser<'_>,
    ) -> Result<(), CallError> {
        let missing = || {
            CallError::External(format!(
                "{} runs only under `run`, `cluster` and `serve`",
                self.0.label
            ))
        };
        let key = KEY_ISSUER.get().ok_or_else(missing)?(event_call).map_err(CallError::External)?;
        let mut parameter = parameter.clone();
        parameter.values_mut().for_each(|value| fill_in(value, &key.endpoint));
        let variables = [
            ("LOGFERRY_EVENT", &*event(event_call, &parameter, &key.endpoint)),
            ("LOGFERRY_TIMEOUT_SECONDS", &event_call.timeout.as_secs().max(1).to_string()),
            ("ALIBABA_CLOUD_ACCESS_KEY_ID", &key.key_id),
            ("ALIBABA_CLOUD_ACCESS_KEY_SECRET", &key.secret),
            // Handlers expect a token to pass on. The key alone decides.
            ("ALIBABA_CLOUD_SECURITY_TOKEN", "temporary"),
        ];
        self.0.call(attempt, &variables, Box::new(iter::empty()), parser)
    }
}

fn fill_in(value: &mut Value, endpoint: &str) {
    match value {
        Value::String(text) if text == ENDPOINT_MARK => endpoint.clone_into(text),
        Value::Array(items) => items.iter_mut().for_each(|item| fill_in(item, endpoint)),
        Value::Object(table) => table.values_mut().for_each(|item| fill_in(item, endpoint)),
        _ => {}
    }
}
