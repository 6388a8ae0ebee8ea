//! The error of a console call. One that names a setting is shown beside that field of a form.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use logferry_home::HomeError;
use logferry_record::SettingError;
use logferry_server::{AccessError, JobError};
use serde_json::{Value, json};

pub(crate) type ConsoleResult<T = Value> = Result<T, ConsoleError>;

pub(crate) struct ConsoleError {
    status: StatusCode,
    key: Option<String>,
    message: String,
}

impl ConsoleError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, key: None, message: message.to_string() }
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

    pub fn for_field(self, key: &str) -> Self {
        Self { key: Some(key.to_owned()), ..self }
    }
}

impl IntoResponse for ConsoleError {
    fn into_response(self) -> Response {
        (self.status, Json(json!({ "key": self.key, "message": self.message }))).into_response()
    }
}

impl From<HomeError> for ConsoleError {
    fn from(error: HomeError) -> Self {
        let status = match error {
            HomeError::Unavailable(_) | HomeError::Expired(_) | HomeError::Full(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            HomeError::Damaged(_) => StatusCode::INTERNAL_SERVER_ERROR,
            HomeError::NotFound(..) => StatusCode::NOT_FOUND,
            HomeError::Exists(_) | HomeError::Refused(_) => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error)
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
            JobError::Invalid(error) => error.into(),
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
