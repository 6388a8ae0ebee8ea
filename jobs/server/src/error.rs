//! A refused request, in Log Service's form. The status says what the client does next: it sends
//! again after a 5xx, a 408 or a 429, and never after another 4xx.

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use logferry_home::HomeError;
use logferry_record::SettingError;
use serde_json::json;

pub(crate) type ApiResult = Result<Response, ApiError>;

/// Why a request was not carried out.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{code}: {message}")]
pub struct ApiError {
    /// The answer's status.
    pub status: StatusCode,
    /// Log Service's name for it.
    pub code: &'static str,
    /// The cause and the fix.
    pub message: String,
    /// A cause that is only logged, because it may name paths and addresses.
    pub cause: Option<String>,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), cause: None }
    }

    pub(crate) fn bad(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }

    pub(crate) fn parameter(message: impl Into<String>) -> Self {
        Self::bad("ParameterInvalid", message)
    }

    pub(crate) fn unauthorized(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, code, message)
    }

    pub(crate) fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "Unauthorized", message)
    }

    pub(crate) fn missing(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, code, message)
    }

    pub(crate) fn too_large(message: impl Into<String>) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "PostBodyTooLarge", message)
    }

    pub(crate) fn busy(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "ServerBusy", message)
    }

    pub(crate) fn internal(message: impl Into<String>) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "InternalServerError", message)
    }

    /// A passing fault as a 503. OTLP exporters drop their records after a 408 or a 500, and Log
    /// Service's C producer after a 408.
    pub(crate) fn busy_if_transient(self) -> Self {
        if self.status == StatusCode::REQUEST_TIMEOUT || self.status.is_server_error() {
            return Self { status: StatusCode::SERVICE_UNAVAILABLE, code: "ServerBusy", ..self };
        }
        self
    }

    fn caused_by(self, cause: String) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// The answer with this body. The error is attached for the request log.
    pub(crate) fn with_body(self, body: impl IntoResponse) -> Response {
        let mut response = (self.status, body).into_response();
        let hint = match self.status {
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
            StatusCode::TOO_MANY_REQUESTS => Some((RETRY_AFTER, "60")),
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        response.headers_mut().extend(hint.map(|(name, it)| (name, HeaderValue::from_static(it))));
        response.extensions_mut().insert(self);
        response
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let body = Json(json!({ "errorCode": self.code, "errorMessage": self.message }));
        self.with_body(body)
    }
}

impl From<HomeError> for ApiError {
    fn from(error: HomeError) -> Self {
        match error {
            HomeError::Unavailable(cause) => {
                Self::busy("the home is unavailable; the server's log says why").caused_by(cause)
            }
            // The next read starts from the new floor.
            HomeError::Expired(cause) => {
                Self::busy("the records expired while they were read; ask again").caused_by(cause)
            }
            HomeError::Full(cause) => Self::busy(
                "nothing was stored, as the logstore has reached its max_size or the home's disk \
                 is nearly full; send it again later",
            )
            .caused_by(cause),
            HomeError::Damaged(cause) => {
                Self::internal("data in the home is damaged; the server's log says where")
                    .caused_by(cause)
            }
            HomeError::NotFound(message, _) => Self::missing("LogStoreNotExist", message),
            HomeError::Exists(message) => Self::bad("LogStoreAlreadyExist", message),
            HomeError::Refused(message) => Self::parameter(message),
        }
    }
}

impl From<SettingError> for ApiError {
    fn from(error: SettingError) -> Self {
        Self::parameter(error.to_string())
    }
}
