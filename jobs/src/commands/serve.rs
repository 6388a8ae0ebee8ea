//! `serve`: answers HTTP, and runs every job in the home as jobs come, change and go.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use logferry_engine::{Engine, Jobs, Launch};
use logferry_server::{Access, Api, Credentials, Keys, Listener, Quotas, Settings, Tls};
use logferry_spec::{parse_duration, parse_size};
use serde_json::json;

use crate::console_backend::ConsoleBackend;
use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::job_files::{JobFiles, warn_of_other_runners};
use crate::output::print;
use crate::signals::{self, Hangups};
use crate::workers::{self, Resources};

const ROOT_VARIABLES: [&str; 2] = ["LOGFERRY_ACCESS_KEY_ID", "LOGFERRY_ACCESS_KEY_SECRET"];

#[derive(Args)]
pub struct Arguments {
    /// Job files. Their jobs are stored, and callers may use their buckets and functions by name.
    /// SIGHUP reads them, and the certificate, again
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Where to answer. With port 0 the system picks one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:7480")]
    listen: SocketAddr,
    /// Answer HTTP only, and leave the jobs to other processes
    #[arg(long)]
    no_jobs: bool,
    /// A certificate chain in PEM, to answer HTTPS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A host name of this server, so that its first label is not taken for a project
    #[arg(long = "domain", value_name = "NAME")]
    domains: Vec<String>,
    /// The most bytes of requests in memory; past it, clients are told to try again
    #[arg(long, value_name = "SIZE", default_value = "128MiB", value_parser = parse_size)]
    max_in_flight: u64,
    /// How long a client may stay silent, or leave a reply unread
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_timeout)]
    client_timeout: Duration,
    /// How long a search may run before it is cut off
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    search_timeout: Duration,
    /// Keys other than root cannot create a logstore once the home has so many
    #[arg(long, value_name = "N", default_value_t = Quotas::DEFAULT.logstores)]
    max_logstores: usize,
    /// The same for jobs
    #[arg(long, value_name = "N", default_value_t = Quotas::DEFAULT.jobs)]
    max_jobs: usize,
    /// The same for shards, each counted once and again for every job that reads it
    #[arg(long, value_name = "N", default_value_t = Quotas::DEFAULT.shards)]
    max_shards: usize,
    #[command(flatten)]
    resources: Resources,
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(86_400);
    let timeout = Some(parse_duration(text)?).filter(|timeout| allowed.contains(timeout));
    timeout.ok_or_else(|| "give 100ms to 24h".to_owned())
}

pub fn run(global: &Global, arguments: Arguments) -> CommandResult {
    let hangups = Hangups::catch()?;
    workers::exit_on_panic();
    let (root, tls) = (root_key()?, load_tls(&arguments)?);
    let listener = listen(arguments.listen, tls.clone())?;
    let Arguments { max_logstores: logstores, max_jobs: jobs, max_shards: shards, .. } = arguments;
    let Arguments { files, no_jobs, domains, max_in_flight, client_timeout, resources, .. } =
        arguments;
    let (definitions, home) = (logferry_spec::load(&files)?, resources.open_home(global)?);
    let mut files = JobFiles::store(&home, files, definitions, true)?;
    files.update_api_jobs()?;
    if !no_jobs {
        warn_of_other_runners(&home);
    }
    logferry_server::host_handlers(&home);
    let launch = Launch {
        home: home.clone(),
        jobs: Jobs::All,
        topology: resources.topology(),
        memory_bytes: resources.memory,
        drain: None,
    };
    let engine = (!no_jobs).then(|| Engine::new(launch)).transpose()?.map(Arc::new);

    let made = if root.is_none() { Keys(&home).create_root()? } else { None };
    let in_flight_bytes = usize::try_from(max_in_flight).unwrap_or(usize::MAX);
    let quotas = Quotas { logstores, jobs, shards };
    let search_timeout = arguments.search_timeout;
    let settings = Settings { quotas, domains, in_flight_bytes, client_timeout, search_timeout };
    let api = Api::new(&home, Access::new(&home, root), settings);
    api.set_named(files.definitions.named.clone());
    let url = listener.url();
    let console = logferry_console::router(&api, ConsoleBackend::start(&home));
    let server =
        listener.serve(logferry_console::redirect_browsers(api.router(console)), &api.settings);

    hangups.on_each(move || {
        tls.iter().for_each(reload_tls);
        files.reload(true, |new| {
            api.set_named(new.definitions.named.clone());
            new.update_api_jobs()
        });
    });

    let running = engine.clone();
    signals::on_stop(move || {
        server.stop();
        running.inspect(|engine| engine.leave());
        tracing::info!("stopped");
        std::process::exit(0);
    })?;
    announce(global, &url, made)?;
    engine.as_ref().map(workers::run_engine).transpose()?;
    loop {
        std::thread::park();
    }
}

fn root_key() -> Result<Option<Credentials>, CommandError> {
    let [id_name, secret_name] = ROOT_VARIABLES;
    match ROOT_VARIABLES.map(|name| std::env::var(name).ok().filter(|value| !value.is_empty())) {
        [None, None] => Ok(None),
        [Some(id), _] if id.contains([':', '/', ',', ' ']) => Err(CommandError::usage(format!(
            "{id_name} cannot hold a colon, slash, comma or space"
        ))),
        [Some(id), Some(secret)] => Ok(Some(Credentials { id, secret: secret.into() })),
        _ => Err(CommandError::usage(format!("set both {id_name} and {secret_name}, or neither"))),
    }
}

fn load_tls(Arguments { tls_cert, tls_key, .. }: &Arguments) -> Result<Option<Tls>, CommandError> {
    let files = tls_cert.as_ref().zip(tls_key.as_ref());
    files.map(|(chain, key)| Tls::load(chain, key)).transpose().map_err(CommandError::usage)
}

fn reload_tls(tls: &Tls) {
    match tls.reload() {
        Ok(()) => tracing::info!("reloaded the certificate"),
        Err(error) => {
            tracing::error!("the certificate was not reloaded, and the old one stays: {error}")
        }
    }
}

fn listen(listen: SocketAddr, tls: Option<Tls>) -> Result<Listener, CommandError> {
    if tls.is_none() && !listen.ip().is_loopback() {
        tracing::warn!(
            "logs and bearer keys cross the network unencrypted; give --tls-cert and --tls-key"
        );
    }
    Listener::bind(listen, tls).map_err(|error| {
        CommandError::running(format!(
            "cannot listen on {listen}: {error}; give another with --listen"
        ))
    })
}

/// The result goes to standard output, so a new key is never among the log's messages.
fn announce(global: &Global, url: &str, made: Option<Credentials>) -> CommandResult {
    let key = made.as_ref().map(|key| json!({ "id": key.id, "secret": key.secret.reveal() }));
    print(global, &json!({ "url": url, "root_key": key }), |_| {
        let key = made.map(|Credentials { id, secret }| {
            format!(
                "made a root key, which is shown only now\nid      {id}\nsecret  {}\n",
                secret.reveal()
            )
        });
        format!("{}the console is at {url}/console\nlistening on {url}", key.unwrap_or_default())
    })
}
