//! Requests to the table catalog that lies in front of a bucket. Each is sent once, and is never
//! redirected, so a token goes only to the address that the operator gave.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use reqwest::Client;
use url::Url;

use crate::bucket::{Backend, Bucket};
use crate::custom::CustomStore;
use crate::error::root_cause;
use crate::s3::transport::{client_for, connection_fix};
use crate::spec::parse_endpoint;

const TIMEOUT: Duration = Duration::from_secs(30);
const REPLY_BYTES_MAX: usize = 256 << 20;

/// A request: a POST if it has a body, and otherwise a GET.
pub struct CatalogRequest<'a> {
    /// The segments of the path below the catalog's address, not yet escaped.
    pub path: &'a [&'a str],
    /// A parameter for the query string.
    pub query: Option<(&'a str, &'a str)>,
    /// JSON.
    pub body: Option<String>,
}

/// What a catalog answered.
pub struct CatalogReply {
    /// The HTTP status.
    pub status: u16,
    /// The body.
    pub body: Bytes,
}

/// A connection to one catalog. No error names its address or its token.
pub struct CatalogClient(Route);

enum Route {
    Http { client: Client, url: Url, token: Option<String> },
    Custom(Arc<dyn CustomStore>),
}

impl CatalogClient {
    /// Contacts nothing. If `bucket` is kept in a custom store, that store answers for the catalog.
    pub fn new(
        bucket: &Bucket,
        url: &str,
        token: Option<String>,
        ca_file: Option<&Path>,
    ) -> Result<Self, String> {
        if let Backend::Custom(store) = &bucket.backend {
            return Ok(Self(Route::Custom(store.clone())));
        }
        let url = parse_endpoint(url)?;
        let client = client_for(&url, ca_file, |it| it.timeout(TIMEOUT)).map_err(|it| it.text)?;
        Ok(Self(Route::Http { client, url, token }))
    }

    /// Sends `request`. After an error, the catalog may or may not have acted on it.
    pub async fn send(&self, request: CatalogRequest<'_>) -> Result<CatalogReply, String> {
        let (client, mut url, token) = match &self.0 {
            Route::Http { client, url, token } => (client, url.clone(), token),
            Route::Custom(store) => {
                return store.call_catalog(&request).map_err(|error| error.code.to_owned());
            }
        };
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(request.path);
        }
        if let Some((name, value)) = request.query {
            url.query_pairs_mut().append_pair(name, value);
        }
        let mut builder = match request.body {
            Some(body) => client.post(url).header(CONTENT_TYPE, "application/json").body(body),
            None => client.get(url),
        };
        if let Some(token) = token {
            builder = builder.bearer_auth(token);
        }
        let mut response = builder.send().await.map_err(describe)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(describe)? {
            body.extend_from_slice(&chunk);
            if body.len() > REPLY_BYTES_MAX {
                return Err(format!("its reply is over {} MiB", REPLY_BYTES_MAX >> 20));
            }
        }
        Ok(CatalogReply { status: response.status().as_u16(), body: body.into() })
    }
}

fn describe(error: reqwest::Error) -> String {
    let cause = root_cause(&error.without_url());
    connection_fix(&cause).map_or_else(|| cause.clone(), |fix| format!("{cause}; {fix}"))
}
