//! What a console call is given: the console's shared state, the caller and the arguments.

use std::sync::Arc;

use axum::body::Bytes;
use logferry_home::{Home, Name};
use logferry_server::{Api, JobService, KeyedSemaphore, Principal, Right};
use serde::de::DeserializeOwned;

use crate::arrivals::Arrivals;
use crate::backend::Backend;
use crate::background::Background;
use crate::error::{ConsoleError, ConsoleResult};
use crate::sign_in_limit::SignInLimit;

pub(crate) struct Console {
    pub api: Api,
    pub backend: Box<dyn Backend>,
    pub arrivals: Arrivals,
    pub background: Background,
    pub permits: KeyedSemaphore,
    pub sign_in_limit: SignInLimit,
}

/// A call whose key is valid now.
pub(crate) struct Call {
    pub console: Arc<Console>,
    pub principal: Principal,
    pub body: Bytes,
}

impl Call {
    pub fn home(&self) -> &Home {
        &self.console.api.home
    }

    pub fn jobs(&self) -> JobService<'_> {
        self.console.api.jobs(&self.principal)
    }

    pub fn arguments<T: DeserializeOwned>(&self) -> ConsoleResult<T> {
        serde_json::from_slice(&self.body).map_err(ConsoleError::bad)
    }

    pub fn require_root(&self) -> ConsoleResult<()> {
        let error = || ConsoleError::forbidden("this takes a key with the admin right on `*`");
        self.principal.is_root().then_some(()).ok_or_else(error)
    }

    pub fn require(&self, right: Right, logstore: &Name) -> ConsoleResult<()> {
        let key = self.principal.key_id();
        let error = || {
            ConsoleError::forbidden(format!("the key {key} lacks the {right} right on {logstore}"))
        };
        self.principal.may(right, logstore).then_some(()).ok_or_else(error)
    }
}
