//! Signs and sends the requests that `object_store` cannot make for us.
//!
//! It would hold each body in memory, sets no `Content-MD5`, which a bucket with Object Lock
//! demands, and cannot list uploads. These requests stream their bodies from the spool.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderMap, Method};
use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpError, HttpErrorKind, HttpRequestBody};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{RETRY, S3};
use crate::content::Section;
use crate::error::Cause;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/');

/// Parameters sorted and encoded, as signatures need them.
pub(crate) fn query_string(mut parameters: Vec<(&str, String)>) -> String {
    parameters.sort_unstable();
    let pair =
        |(name, value): &(&str, String)| format!("{name}={}", utf8_percent_encode(value, RESERVED));
    Vec::from_iter(parameters.iter().map(pair)).join("&")
}

/// A request that is safe to send again.
#[derive(Default)]
pub(super) struct Request<'a> {
    pub method: Method,
    /// The whole key, with the bucket's prefix. Without one, the request is about the bucket.
    pub key: Option<&'a str>,
    pub query: Vec<(&'static str, String)>,
    pub headers: Vec<(&'static str, String)>,
    pub body: Section,
}

impl S3 {
    /// Sends `request`, again after a brief fault, and gives the reply's headers and body.
    pub(super) async fn send(&self, request: Request<'_>) -> Result<(HeaderMap, Bytes), Cause> {
        let _permit = self.permits.take(request.body.is_streamed()).await;
        let head = self.sign(&request).await?;
        let (mut retries, mut pause) = (0..RETRY.max_retries, RETRY.backoff.init_backoff);
        loop {
            let reply = async {
                let (length, chunks) = (request.body.len(), request.body.chunks());
                let (reply, body) =
                    self.transport.exchange(&head, length, chunks).await?.into_parts();
                Ok::<_, HttpError>((reply, body.bytes().await?))
            };
            match reply.await {
                Ok((reply, body)) if reply.status.is_success() => return Ok((reply.headers, body)),
                Ok((reply, code)) => return Err(Cause::answered(reply.status, &code)),
                Err(error)
                    if error.kind() == HttpErrorKind::Request && retries.next().is_some() =>
                {
                    tokio::time::sleep(pause).await;
                    pause = pause.mul_f64(RETRY.backoff.base);
                }
                Err(error) => {
                    let source = error.into();
                    return Err(object_store::Error::Generic { store: "S3", source }.into());
                }
            }
        }
    }

    async fn sign(&self, request: &Request<'_>) -> Result<http::request::Parts, Cause> {
        let mut url = match request.key {
            Some(key) => {
                format!("{}/{}", self.address.base(), utf8_percent_encode(key, RESERVED_IN_PATH))
            }
            None => self.address.url.to_string(),
        };
        if !request.query.is_empty() {
            url = format!("{url}?{}", query_string(request.query.clone()));
        }
        let digests = request.body.digests().await?;
        let md5 = (request.method == Method::PUT).then(|| BASE64_STANDARD.encode(digests.md5));
        let headers = request.headers.iter().cloned().chain(md5.map(|it| ("content-md5", it)));
        let builder = http::Request::builder().method(request.method.clone()).uri(url);
        let builder = headers.fold(builder, |it, (name, value)| it.header(name, value));
        let mut signed = builder
            .body(HttpRequestBody::empty())
            .map_err(|error| Cause::new(format!("cannot make that request: {error}")))?;
        let keys = self.keys.current().await?;
        AwsAuthorizer::new(&keys, "s3", &self.address.region)
            .try_authorize(&mut signed, Some(digests.sha256.as_ref()))?;
        Ok(signed.into_parts().0)
    }
}
