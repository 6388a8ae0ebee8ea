//! A loopback HTTP proxy that makes a real S3 server misbehave, switchable while it runs.
//!
//! It serves one request a connection and changes no signed header. The bucket crate's tests
//! share this file.
#![allow(dead_code, reason = "each test target uses a part of it")]

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use super::s3;

/// What the proxy does with a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fault {
    /// Forwards it.
    #[default]
    Pass,
    /// Answers 403 AccessDenied.
    Forbidden,
    /// Answers 404 NoSuchBucket.
    NoSuchBucket,
    /// Answers 503 SlowDown.
    Unavailable,
    /// Resets the connection.
    Reset,
    /// Says nothing until the fault is switched, and then hangs up.
    Hang,
    /// Forwards it, and its reply, at this rate a connection.
    Slow { bytes_per_second: u64 },
    /// Completes a multipart upload but hangs up instead of replying. A repeat gets NoSuchUpload.
    DropCompletion,
    /// Answers the completion of a multipart upload with 200 and an error, as Amazon may.
    FailCompletion,
    /// Refuses a PUT without `Content-MD5`, as Amazon does under Object Lock.
    DemandMd5,
    /// Answers 409 FileImmutable, as OSS does to a second write under a retention policy.
    Immutable,
    /// Refuses chunked bodies, and the completion of an upload with unequal parts.
    Strict,
    /// Overwrites an object in spite of `If-None-Match`.
    IgnoreIfNoneMatch,
}

/// Listens until it is dropped.
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    upstream: String,
    state: Mutex<State>,
    switched: Condvar,
}

#[derive(Default)]
struct State {
    fault: Fault,
    only: String,
    closed: bool,
    requests: Vec<String>,
    /// Each upload's part sizes, by part number.
    parts: HashMap<String, BTreeMap<u32, u64>>,
    completed: HashSet<String>,
}

impl Proxy {
    /// Starts a proxy that passes everything to `endpoint`.
    pub fn start(endpoint: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let upstream = endpoint.trim_start_matches("http://").to_owned();
        let shared =
            Arc::new(Shared { upstream, state: Mutex::default(), switched: Condvar::new() });
        let proxy = Self { address: listener.local_addr().unwrap(), shared: shared.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.state().closed) {
                let shared = shared.clone();
                thread::spawn(move || shared.serve(&client));
            }
        });
        proxy
    }

    /// `http://127.0.0.1:PORT`.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The variables with which logferry reaches the server through this proxy.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        s3::environment(&self.endpoint())
    }

    /// Applies `fault` to every request from now on.
    pub fn set(&self, fault: Fault) {
        self.set_for("", fault);
    }

    /// Applies `fault` to requests whose `METHOD /path?query` contains `text`; the rest pass.
    pub fn set_for(&self, text: &str, fault: Fault) {
        let mut state = self.shared.state();
        (state.fault, state.only) = (fault, text.to_owned());
        self.shared.switched.notify_all();
    }

    /// `METHOD /path?query` of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.shared.state().requests.clone()
    }

    /// How many requests so far had this method.
    pub fn count(&self, method: &str) -> usize {
        self.requests().iter().filter(|line| line.split(' ').next() == Some(method)).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.state().closed = true;
        self.set(Fault::Pass);
        // Wakes the thread that accepts.
        TcpStream::connect(self.address).ok();
    }
}

impl State {
    fn fault_for(&self, request: &Request) -> Fault {
        if request.line.contains(&self.only) { self.fault } else { Fault::Pass }
    }

    /// Whether all parts but the last have one size, and the last is no larger.
    fn has_equal_parts(&self, upload: &str) -> bool {
        let sizes: Vec<_> = self.parts.get(upload).into_iter().flat_map(BTreeMap::values).collect();
        sizes
            .split_last()
            .is_none_or(|(last, rest)| rest.iter().all(|it| *it == sizes[0] && it >= last))
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn serve(&self, mut client: &TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let request = Request::peek(client)?;
        let mut state = self.state();
        state.requests.push(request.line.clone());
        let fault = state.fault_for(&request);
        match fault {
            // Closing a socket with unread bytes resets it.
            Fault::Reset => return Ok(()),
            Fault::Hang => {
                drop(self.switched.wait_while(state, |state| state.fault_for(&request) == fault));
                return Ok(());
            }
            _ => drop(state),
        }
        let body = request.read_body(client, fault)?;
        if let Some((status, code)) = self.refusal(&request, fault) {
            let xml = format!("<Error><Code>{code}</Code><Message>Injected.</Message></Error>");
            let xml = if request.line.starts_with("HEAD") { "" } else { &xml };
            return client
                .write_all(reply(status, "Content-Type: application/xml", xml).as_bytes());
        }

        let mut server = TcpStream::connect(&self.upstream)?;
        server.set_nodelay(true)?;
        // The server may answer, and hang up, before it has read the body.
        server
            .write_all(request.forwarded_head().as_bytes())
            .and_then(|()| server.write_all(&body))
            .ok();
        let mut status = [0; b"HTTP/1.1 200".len()];
        server.read_exact(&mut status)?;
        match (fault, request.completes()) {
            (Fault::DropCompletion, Some(upload)) => {
                io::copy(&mut server, &mut io::sink())?;
                self.state().completed.insert(upload.to_owned());
                Ok(())
            }
            (Fault::IgnoreIfNoneMatch, _) if status.ends_with(b"412") && request.creates() => {
                // The header is signed, so it cannot be removed: the write is made afresh.
                let (endpoint, target) =
                    (format!("http://{}", self.upstream), &request.line["PUT /".len()..]);
                let etag = s3::client(&endpoint, "put-encoded", target, &[], &body);
                client.write_all(reply(200, &format!("ETag: {}", etag.trim()), "").as_bytes())
            }
            _ => copy(status.chain(server), client, fault),
        }
    }

    fn refusal(&self, request: &Request, fault: Fault) -> Option<(u16, &'static str)> {
        let mut state = self.state();
        if let (Some(upload), Some(part)) = (request.query("uploadId"), request.query("partNumber"))
        {
            let sizes = state.parts.entry(upload.to_owned()).or_default();
            sizes.insert(part.parse().unwrap(), request.length());
        }
        let is_chunked = request.header("transfer-encoding").is_some()
            || request.header("x-amz-content-sha256").is_some_and(|it| it.starts_with("STREAMING"));
        match (fault, request.completes()) {
            (Fault::Forbidden, _) => Some((403, "AccessDenied")),
            (Fault::NoSuchBucket, _) => Some((404, "NoSuchBucket")),
            (Fault::Unavailable, _) => Some((503, "SlowDown")),
            (Fault::Strict, _) if is_chunked => Some((411, "MissingContentLength")),
            (Fault::Immutable, _) if request.line.starts_with("PUT") => {
                Some((409, "FileImmutable"))
            }
            (Fault::DemandMd5, _)
                if request.line.starts_with("PUT") && request.header("content-md5").is_none() =>
            {
                Some((400, "InvalidRequest"))
            }
            (Fault::FailCompletion, Some(_)) => Some((200, "InternalError")),
            (Fault::Strict, Some(upload)) if !state.has_equal_parts(upload) => {
                Some((400, "InvalidPart"))
            }
            (_, Some(upload)) if state.completed.contains(upload) => Some((404, "NoSuchUpload")),
            _ => None,
        }
    }
}

struct Request {
    /// `METHOD /path?query`.
    line: String,
    /// With the blank line that ends it.
    head: String,
}

impl Request {
    /// Looks at the head without taking it from the socket.
    fn peek(client: &TcpStream) -> io::Result<Self> {
        let mut buffer = [0; 16 << 10];
        for _ in 0..5000 {
            let count = client.peek(&mut buffer)?;
            if let Some(end) = buffer[..count].windows(4).position(|bytes| bytes == b"\r\n\r\n") {
                let head = String::from_utf8_lossy(&buffer[..end + 4]).into_owned();
                let line = head.split(" HTTP/1.").next().unwrap_or_default().to_owned();
                return Ok(Self { line, head });
            } else if count == 0 {
                break;
            }
            thread::sleep(Duration::from_millis(1));
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }

    fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().skip(1).filter_map(|line| line.split_once(':'));
        headers.find(|header| header.0.eq_ignore_ascii_case(name)).map(|header| header.1.trim())
    }

    fn query(&self, name: &str) -> Option<&str> {
        self.line
            .split(['?', '&'])
            .skip(1)
            .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    fn length(&self) -> u64 {
        self.header("content-length").map_or(0, |length| length.parse().unwrap())
    }

    /// The upload that this request completes.
    fn completes(&self) -> Option<&str> {
        self.query("uploadId").filter(|_| self.line.starts_with("POST"))
    }

    fn creates(&self) -> bool {
        self.line.starts_with("PUT") && self.header("if-none-match").is_some()
    }

    /// The body as it was sent, with any chunk framing.
    fn read_body(&self, mut client: &TcpStream, fault: Fault) -> io::Result<Vec<u8>> {
        client.read_exact(&mut vec![0; self.head.len()])?;
        if self.header("expect").is_some() {
            client.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        let mut body = Vec::new();
        if self.header("transfer-encoding").is_some() {
            let mut lines = BufReader::new(client);
            while !body.ends_with(b"0\r\n\r\n") && lines.read_until(b'\n', &mut body)? > 0 {}
        }
        copy(client.take(self.length()), &mut body, fault)?;
        if (body.len() as u64) < self.length() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(body)
    }

    fn forwarded_head(&self) -> String {
        let is_ours = |line: &str| {
            ["connection:", "expect:"].iter().any(|it| line.to_lowercase().starts_with(it))
        };
        let kept = self.head.lines().filter(|line| !line.is_empty() && !is_ours(line));
        kept.chain(["Connection: close", "", ""]).collect::<Vec<_>>().join("\r\n")
    }
}

fn reply(status: u16, header: &str, body: &str) -> String {
    let length = body.len();
    format!(
        "HTTP/1.1 {status} Injected\r\n{header}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    )
}

fn copy(mut from: impl Read, mut to: impl Write, fault: Fault) -> io::Result<()> {
    let Fault::Slow { bytes_per_second } = fault else {
        return io::copy(&mut from, &mut to).map(drop);
    };
    let mut buffer = vec![0; (bytes_per_second as usize / 50).clamp(1, 1 << 20)];
    loop {
        let count = from.read(&mut buffer)?;
        if count == 0 {
            return Ok(());
        }
        thread::sleep(Duration::from_secs_f64(count as f64 / bytes_per_second as f64));
        to.write_all(&buffer[..count])?;
    }
}
