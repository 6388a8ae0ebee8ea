//! The error of a console call. One that names a setting is shown beside that field of a form.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{AppendHeaders, IntoResponse, Response};
use logferry_home::HomeError;
use logferry_record::SettingError;
use logferry_server::{AccessError, ApiError, JobError, QuotaError};
use serde_json::{Value, json};

pub(crate) type ConsoleResult<T = Value> = Result<T, ConsoleError>;

pub(crate) struct ConsoleError {
    status: StatusCode,
    pub key: Option<String>,
    pub message: String,
    /// A cause that may name paths and addresses. It is logged, unless it is shown to root.
    cause: Option<String>,
    retry_after_seconds: Option<u64>,
}

impl ConsoleError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self {
            status,
            key: None,
            message: message.to_string(),
            cause: None,
            retry_after_seconds: None,
        }
    }

    pub fn bad(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub fn missing(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    /// The caller acted on a version that is no longer the present one.
    pub fn stale(message: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub fn too_many_sign_ins(wait: Duration) -> Self {
        let seconds = wait.as_secs() + 1;
        let message = format!("too many sign-ins have failed; try again in {seconds} s");
        Self {
            retry_after_seconds: Some(seconds),
            ..Self::new(StatusCode::TOO_MANY_REQUESTS, message)
        }
    }

    pub fn with_cause_shown(self) -> Self {
        Self { message: self.cause.unwrap_or(self.message), cause: None, ..self }
    }

    pub fn for_field(self, key: &str) -> Self {
        Self { key: Some(key.to_owned()), ..self }
    }
}

impl IntoResponse for ConsoleError {
    fn into_response(self) -> Response {
        self.cause.inspect(|error| tracing::warn!(%error, "a console call failed"));
        let retry_after = AppendHeaders(self.retry_after_seconds.map(|it| (RETRY_AFTER, it)));
        let body = Json(json!({ "key": self.key, "message": self.message }));
        (self.status, retry_after, body).into_response()
    }
}

impl From<ApiError> for ConsoleError {
    fn from(ApiError { status, message, cause, .. }: ApiError) -> Self {
        Self { cause, ..Self::new(status, message) }
    }
}

impl From<HomeError> for ConsoleError {
    fn from(error: HomeError) -> Self {
        ApiError::from(error).into()
    }
}

impl From<QuotaError> for ConsoleError {
    fn from(error: QuotaError) -> Self {
        ApiError::from(error).into()
    }
}

impl From<SettingError> for ConsoleError {
    fn from(SettingError { key, message }: SettingError) -> Self {
        Self::bad(message).for_field(&key)
    }
}

impl From<JobError> for ConsoleError {
    fn from(error: JobError) -> Self {
        match error {
            JobError::Forbidden(_) => Self::forbidden(error),
            JobError::Missing(_) => Self::missing(format!("{error} that this key may see")),
            JobError::Exists(_) => Self::bad(error).for_field("name"),
            JobError::Stale(_) => Self::stale(error),
            JobError::Invalid(error) => error.into(),
            JobError::Quota(error) => error.into(),
            JobError::Home(error) => error.into(),
        }
    }
}

impl From<AccessError> for ConsoleError {
    fn from(error: AccessError) -> Self {
        let AccessError::Home(error) = error else {
            return Self::new(StatusCode::UNAUTHORIZED, error);
        };
        // The caller is not authenticated, so the cause is only logged.
        tracing::error!(%error, "the access keys cannot be read");
        let message = "the access keys cannot be read; the server's log says why";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}
