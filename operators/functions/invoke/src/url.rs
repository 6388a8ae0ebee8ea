//! A `url` function: one POST for each call, on a new connection, never redirected or repeated.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use logferry_record::SettingError;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Body, Client, Response, redirect};
use tokio::sync::oneshot;

use crate::attempt::Attempt;
use crate::error::CallError;
use crate::log::Log;
use crate::streaming::{Batches, OutputParser, exchange, lines_of};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the body of an error response is read into the log.
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Url {
    /// Names it in messages by host and port alone, since the rest may hold a secret.
    pub label: String,
    url: reqwest::Url,
    client: Client,
}

fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

impl Url {
    pub fn new(step: usize, text: &str) -> Result<Self, SettingError> {
        let refusal = |message: String| SettingError::new("function.url", message);
        let url = reqwest::Url::parse(text).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.ok_or_else(|| refusal("give a URL that starts http:// or https://".into()))?;
        let host = url.host_str().unwrap_or_default();

        let mut builder = Client::builder()
            .user_agent(concat!("logferry/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            // A kept connection that the server has closed would look like a failing function.
            .pool_max_idle_per_host(0)
            .http1_only();
        if url.scheme() == "http" {
            // Plain HTTP must work on a machine that has no certificates.
            builder = builder.tls_certs_only([]);
        }
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        if host == "localhost" || address.is_ok_and(|address| address.is_loopback()) {
            builder = builder.no_proxy();
        }
        let client = builder.build().map_err(|error| refusal(root_cause(error)))?;
        let label = format!("step {step} ({})", url.origin().ascii_serialization());
        Ok(Self { label, url, client })
    }

    pub fn call<'a>(
        &self,
        attempt: &mut Attempt,
        event: &str,
        batches: &dyn Fn() -> Batches<'a>,
        mut parser: OutputParser<'_>,
    ) -> Result<(), CallError> {
        // Some servers take a body without a length for an empty one, and would answer 200 with
        // no records. Encoding twice gives the length without holding the body.
        let lengths = batches().map(|batch| Ok(lines_of(&batch?)?.len()));
        let length = lengths.sum::<Result<usize, CallError>>()?;

        exchange(attempt, &self.label, batches(), async |mut lines, log| {
            let (sending, sent) = oneshot::channel::<()>();
            let body = futures::stream::poll_fn(move |context| {
                let _dropped_with_the_body = &sending;
                lines.poll_recv(context)
            });
            let request = self.client.post(self.url.clone()).header("X-Logferry-Event", event);
            let request = request.header(CONTENT_TYPE, "application/x-ndjson");
            let request = request.header(CONTENT_LENGTH, length).body(Body::wrap_stream(body));
            let mut response =
                request.send().await.map_err(|error| self.connection_error(error))?;
            if !response.status().is_success() {
                return Err(self.status_error(response, log).await);
            }
            while let Some(piece) =
                response.chunk().await.map_err(|error| self.connection_error(error))?
            {
                parser.push(&piece)?;
            }
            // A server may answer first and read afterwards.
            sent.await.ok();
            parser.finish()
        })
    }

    fn connection_error(&self, error: reqwest::Error) -> CallError {
        let (label, unreached, cause) = (&self.label, error.is_connect(), root_cause(error));
        if unreached {
            CallError::External(format!(
                "{label} cannot be reached: {cause}; check the URL and the server"
            ))
        } else {
            CallError::Function(format!("{label} broke off: {cause}; see the server's log"))
        }
    }

    async fn status_error(&self, mut response: Response, log: &mut Log) -> CallError {
        let status = response.status();
        log.mark();
        let read_body = async {
            while let Ok(Some(piece)) = response.chunk().await {
                log.write(&piece);
            }
        };
        tokio::time::timeout(ERROR_BODY_TIMEOUT, read_body).await.ok();
        let fix = if status.is_redirection() {
            "redirects are not followed, so give the final URL"
        } else {
            "its log has the answer's body"
        };
        CallError::Function(format!("{} answered {status}; {fix}", self.label))
    }
}
