use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::*;

/// Python's own server, which reads a body only by its length. The path picks the behaviour.
const SERVER: &str = r#"
import json, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", length=None):
        self.send_response(status)
        self.send_header("Content-Length", length or len(body))
        self.send_header("Location", "/echo")
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        path, left = self.path.split("?")[0], int(self.headers["Content-Length"])
        with open("requests", "a") as requests:
            print(path, file=requests)
        if path == "/hang":
            time.sleep(600)
        if path == "/echo":
            self.answer(200, length=left)
            while left and (piece := self.rfile.read(min(left, 4096))):
                left -= self.wfile.write(piece)
            return
        body = self.rfile.read(left)
        if path == "/event":
            self.answer(200, json.dumps(json.loads(self.headers["X-Logferry-Event"])).encode())
        elif path == "/picky":
            self.answer(*((500, b"not seven") if b'"n":7,' in body else (200, body)))
        elif path == "/short":
            self.answer(200, body, len(body) + 1)
        elif path == "/page":
            self.answer(200, b"<html>")
        elif path != "/drop":
            self.answer(int(path[1:]))

server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"#;

struct Server {
    process: Child,
    directory: TempDir,
    port: u16,
}

impl Server {
    fn start() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let mut python = Command::new("python3");
        python.args(["-c", SERVER]).current_dir(&directory);
        let mut process = python.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, directory, port: port.parse().unwrap() }
    }

    fn fixture(&self, path: &str) -> Fixture {
        let url = format!("http://127.0.0.1:{}{path}?token=private", self.port);
        Fixture::new([Stage::Url {
            url, parameter: parameter(json!({"text": "杭州\n😀\u{7f}"}))
        }])
    }

    fn requests(&self) -> String {
        std::fs::read_to_string(self.directory.path().join("requests")).unwrap_or_default()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[test]
fn records_flow_both_ways_at_once() {
    let (server, input) = (Server::start(), vec![large(); 5].concat());
    let output = server.fixture("/echo").outcome(&input).output;
    assert!(whole(&batches(&output)) == whole(&input));
}

#[test]
fn the_event_travels_in_a_header_and_no_content_is_no_records() {
    let server = Server::start();
    let output = server.fixture("/event").outcome(&numbered(1, 0)).output;
    let sent: serde_json::Value = column(&output, "parameter")[0].parse().unwrap();
    assert_eq!(sent["text"], "杭州\n😀\u{7f}");
    assert!(server.fixture("/204").outcome(&numbered(1, 0)).output.sizes().is_empty());
}

#[test]
fn a_failure_is_named_and_neither_repeated_nor_redirected() {
    let server = Server::start();
    for (path, cause) in [
        ("/503", "answered 503 Service Unavailable"),
        ("/307", "redirects are not followed"),
        ("/page", "line 1: not a JSON object"),
        ("/short", "broke off"),
        ("/drop", "broke off"),
    ] {
        let finished = server.fixture(path).call(&numbered(10, 0));
        assert!(!format!("{finished:?}").contains("private"));
        assert_fails(finished, cause);
    }
    assert_fails(server.fixture("/echo").call_with(&large(), Some("disk gone")), "disk gone");
    assert_eq!(server.requests(), "/503\n/307\n/page\n/short\n/drop\n");
}

#[test]
fn a_server_that_never_reads_times_out() {
    let server = Server::start();
    let fixture = server.fixture("/hang").within(Duration::from_secs(1));
    assert_fails(fixture.call(&vec![large(); 5].concat()), "timed out");
}

#[test]
fn a_refused_record_is_isolated() {
    let server = Server::start();
    let CallResult { result, log } = server.fixture("/picky").isolating(1).call(&numbered(20, 0));
    let CallOutput { output, dead_letters, .. } = result.unwrap();
    assert_eq!((numbers(&output), numbers(&dead_letters)), (all_but(0..20, &[7]), vec![7]));
    assert!(log.starts_with("not seven\n"), "{log}");
}

#[test]
fn a_server_that_is_down_is_no_records_fault() {
    // Bound but not listening, so that the port is nobody else's.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let fixture = Fixture::new([Stage::Url { url, parameter: Parameter::new() }]).isolating(9);
    assert_fails(fixture.call(&numbered(1, 0)), "cannot be reached");
}
