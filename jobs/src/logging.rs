//! Messages on standard error, as lines for people or as JSON for collectors.

use std::fmt::{self, Write as _};
use std::io::{self, IsTerminal, Write};

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use crate::global::LogFormat;
use crate::output::printable;
use crate::progress::BARS;

pub fn start(format: LogFormat) {
    let ours =
        tracing_subscriber::registry().with(Targets::new().with_target("logferry", Level::INFO));
    let layer =
        tracing_subscriber::fmt::layer().with_writer(|| AboveBars).log_internal_errors(false);
    match format {
        LogFormat::Text => ours.with(layer.event_format(Lines)).init(),
        LogFormat::Json => ours.with(layer.json().flatten_event(true).with_target(false)).init(),
    }
}

/// Standard error, with any progress bars moved out of the way.
struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let write = || io::stderr().write_all(line).map(|()| line.len());
        if io::stderr().is_terminal() { BARS.suspend(write) } else { write() }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `warning: job archive, shard 0: the message`
struct Lines;

#[derive(Default)]
struct Parts {
    place: String,
    message: String,
}

impl Visit for Parts {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let separator = if self.place.is_empty() { "" } else { ", " };
        _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.place, "{separator}{name} {value:?}"),
        };
    }
}

impl<S, N> FormatEvent<S, N> for Lines
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut parts = Parts::default();
        event.record(&mut parts);
        let level = match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        };
        let separator = if parts.place.is_empty() { "" } else { ": " };
        let text = format!("{level}{}{separator}{}", parts.place, parts.message);
        text.lines().try_for_each(|line| writeln!(out, "{}", printable(line)))
    }
}
