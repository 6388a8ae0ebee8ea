//! A refused request, in Log Service's form. The status says what the client does next: it sends
//! again after a 5xx or a 408, and never after another 4xx.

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
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into() }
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

    /// The answer with this body. The error is attached for the request log.
    pub(crate) fn with_body(self, body: impl IntoResponse) -> Response {
        let mut response = (self.status, body).into_response();
        let hint = match self.status {
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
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
            // Expiry overtook a read, and the next one starts from the new floor.
            HomeError::Unavailable(message)
            | HomeError::Expired(message)
            | HomeError::Full(message) => Self::busy(message),
            HomeError::Damaged(message) => Self::internal(message),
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
