//! Syslog lines: RFC 5424, RFC 3164, and what devices make of them.
//!
//! ```text
//! <PRI>1 TIME HOST APP PROCID MSGID [DATA] MESSAGE
//! <PRI>TIME HOST APP[PROCID]: MESSAGE
//! <PRI>SEQUENCE: HOST: *TIME ZONE: %FACILITY-6-NAME: MESSAGE
//! ```
//!
//! Whatever is not clearly a part of the header stays in `message`, so no text is lost.

mod structured_data;
#[cfg(test)]
mod tests;
mod time;

use logferry_record::{Kind, Timestamp, Value, Zone, parse_time_in};

use self::time::WrittenTime;
use super::lines::{self, strip_bom};
use crate::collector::Collector;
use crate::fields::{Fields, Span};
use crate::swar::{equal, find};
use crate::year::Year;

const NOT_SYSLOG: &str = "the text is not a syslog line";
const NO_SUCH_TIME: &str = "the line's time does not exist";

const FACILITIES: [&str; 24] = [
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv",
    "ftp", "ntp", "audit", "alert", "clockd", "local0", "local1", "local2", "local3", "local4",
    "local5", "local6", "local7",
];
const SEVERITIES: [&str; 8] =
    ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"];

pub(super) fn parse(text: &[u8], first_line: u64, out: &mut Collector<'_>) {
    let (zone, year) = (out.settings.time_zone, out.settings.year());
    lines::parse_each(text, first_line, out, |number, line, fields, out| {
        let time = match entry(line, zone, year, fields) {
            Ok(time) => time,
            Err(why) => return out.unparsed(number, line, why),
        };
        if time.is_none() && out.settings.time_field.is_none() {
            out.bad_time(number, || "its header has no time, so it gets the receive time".into());
        }
        out.record_at(number, fields, time);
    });
}

/// What `take` makes of each field of one line, or why it is not syslog.
pub fn syslog_fields<T>(
    line: &[u8],
    zone: Option<Zone>,
    year: Year,
    take: impl FnMut(&str, Value<'_>) -> T,
) -> Result<Vec<T>, &'static str> {
    let mut fields = Fields::default();
    entry(line, zone, year, &mut fields)?;
    fields.map(take).ok_or(NOT_SYSLOG)
}

/// Reads one line into `fields`, and returns its time if it has one.
#[inline]
pub(crate) fn entry<'a>(
    line: &'a [u8],
    zone: Option<Zone>,
    year: Year,
    fields: &mut Fields<'a>,
) -> Result<Option<Timestamp>, &'static str> {
    fields.clear();
    let line = line.trim_ascii_start();
    let (priority, rest) = priority(line).map_or((None, line), |(it, rest)| (Some(it), rest));
    let starts_with_time = |text: &[u8]| match text {
        [b'0'..=b'9', _, _, _, b'-', ..] => true,
        [b'-', b' ', ..] | [b'0'..=b'9', ..] => priority.is_some(),
        _ => false,
    };
    let header = match rest {
        [b'1', b' ', rest @ ..] if starts_with_time(rest) => rfc_5424(rest, zone)?,
        _ => match traditional(rest.trim_ascii_start(), zone, year)? {
            Some(header) => header,
            // RFC 3164 makes all that follows a priority the message, if no time does.
            None if priority.is_some() => Header { message: rest, ..Header::default() },
            None => return Err(NOT_SYSLOG),
        },
    };
    header.write(priority, fields);
    Ok(header.time)
}

/// The parts of a line. An empty one is absent.
#[derive(Default)]
struct Header<'a> {
    is_rfc_5424: bool,
    time: Option<Timestamp>,
    hostname: &'a [u8],
    appname: &'a [u8],
    procid: &'a [u8],
    msgid: &'a [u8],
    /// With any structured data that it starts with.
    message: &'a [u8],
    sequence: &'a [u8],
    log_sequence: &'a [u8],
    uptime: &'a [u8],
    node: &'a [u8],
    zone: &'a [u8],
    is_unsynced: bool,
}

impl<'a> Header<'a> {
    #[inline]
    fn write(&self, priority: Option<usize>, fields: &mut Fields<'a>) {
        if let Some(priority) = priority {
            fields.push_text("facility", FACILITIES[priority / 8].as_bytes());
        }
        if let Some(severity) = priority.or_else(|| cisco_severity(self.appname)) {
            fields.push_text("severity", SEVERITIES[severity % 8].as_bytes());
        }
        if let Some(time) = self.time {
            let text = time::write(time, &mut fields.scratch);
            fields.push("timestamp", text, Kind::Text);
        }
        push_present(fields, [("hostname", self.hostname), ("appname", self.appname)]);
        push_present(fields, [("procid", self.procid), ("msgid", self.msgid)]);
        let data = structured_data::read(self.message, self.is_rfc_5424, &mut fields.scratch);
        let message = match (data, self.message) {
            (Some((_, message)), _) => message,
            (None, [b'-', b' ', message @ ..]) if self.is_rfc_5424 => message,
            (None, b"-") if self.is_rfc_5424 => b"",
            (None, message) => message,
        };
        fields.push_text("message", strip_bom(message));
        if self.is_rfc_5424 {
            fields.push("version", Span::Borrowed(b"1"), Kind::Json);
        }
        if let Some((json, _)) = data {
            fields.push("structured_data", json, Kind::Json);
        }
        push_present(fields, [("sequence", self.sequence), ("log_sequence", self.log_sequence)]);
        push_present(fields, [("uptime", self.uptime), ("zone", self.zone)]);
        if !self.node.is_empty() {
            fields.push_text("node", self.node);
        }
        if self.is_unsynced {
            fields.push("clock_unsynced", Span::Borrowed(b"true"), Kind::Json);
        }
    }
}

#[inline]
fn push_present<'a>(fields: &mut Fields<'a>, parts: [(&'a str, &'a [u8]); 2]) {
    for (name, value) in parts {
        if !matches!(value, b"" | b"-") {
            fields.push_text(name, value);
        }
    }
}

/// Reads `<PRI>`, after the length that frames a message over TCP if there is one.
#[inline]
fn priority(line: &[u8]) -> Option<(usize, &[u8])> {
    let line = match digits(line) {
        ([_, ..], [b' ', rest @ ..]) => rest,
        _ => line,
    };
    let (number, rest) = digits(line.strip_prefix(b"<")?);
    let priority = matches!(number.len(), 1..=3).then(|| time::number(number) as usize)?;
    (priority < FACILITIES.len() * 8).then_some((priority, rest.strip_prefix(b">")?))
}

#[inline]
fn rfc_5424(text: &[u8], zone: Option<Zone>) -> Result<Header<'_>, &'static str> {
    let (written, mut rest) = first_word(text);
    let mut header = Header::default();
    if written != b"-" {
        header.time = Some(parse_time_in(written, zone).ok_or(NO_SUCH_TIME)?);
    }
    // Meraki writes Unix seconds, and then only a host and a kind of event.
    header.is_rfc_5424 = !written.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.'));
    let parts = [&mut header.hostname, &mut header.appname, &mut header.procid, &mut header.msgid];
    for part in parts.into_iter().take(if header.is_rfc_5424 { 4 } else { 2 }) {
        (*part, rest) = first_word(rest.trim_ascii_start());
        if part.is_empty() {
            return Err("the line ends within its header");
        }
    }
    header.message = rest;
    Ok(header)
}

/// Reads the forms that have no version. `None` if there is neither a time nor a Cisco tag.
#[inline]
fn traditional(
    text: &[u8],
    zone: Option<Zone>,
    year: Year,
) -> Result<Option<Header<'_>>, &'static str> {
    let mut header = Header::default();
    let mut rest = text.strip_prefix(b": ").unwrap_or(text);
    loop {
        // Cisco marks the time of a clock that is not set, or has lost its server.
        let unmarked = rest.strip_prefix(b"*").or(rest.strip_prefix(b"."));
        if let Some((written, after)) = WrittenTime::read(unmarked.unwrap_or(rest)) {
            header.time = Some(written.instant(zone, year).ok_or(NO_SUCH_TIME)?);
            (header.zone, header.is_unsynced) = (written.zone_name, unmarked.is_some());
            rest = hostname(after, &mut header);
            break;
        }
        if starts_with_cisco_tag(rest) {
            break;
        }
        let after = cisco_node(rest, &mut header).or_else(|| cisco_prefix(rest, &mut header));
        let Some(after) = after else { return Ok(None) };
        rest = after;
    }
    header.message = tag(rest, &mut header).unwrap_or(rest);
    Ok(Some(header))
}

/// Reads the card that IOS XR names before the time, as in `RP/0/RSP0/CPU0:Mar 1`, and any host
/// before that.
fn cisco_node<'a>(text: &'a [u8], header: &mut Header<'a>) -> Option<&'a [u8]> {
    let (first, after_first) = first_word(text);
    let has_host = header.hostname.is_empty() && !first.contains(&b':');
    let (host, text) = if has_host { (first, after_first) } else { (header.hostname, text) };
    let (node, rest) = text.split_at(first_word(text).0.iter().position(|&byte| byte == b':')?);
    (header.node.is_empty() && node.windows(4).any(|part| part == b"/CPU")).then_some(())?;
    (header.hostname, header.node) = (host, node);
    Some(&rest[1..])
}

/// Reads one of the words with a colon that Cisco puts before the time.
fn cisco_prefix<'a>(text: &'a [u8], header: &mut Header<'a>) -> Option<&'a [u8]> {
    let (word, rest) = first_word(text);
    let word = word.strip_suffix(b":").filter(|word| !word.is_empty())?;
    let is_made_of = |others: &[u8]| word.iter().all(|b| b.is_ascii_digit() || others.contains(b));
    let part = match is_made_of(b"") {
        true if header.sequence.is_empty() => &mut header.sequence,
        true => &mut header.log_sequence,
        false if word[0].is_ascii_digit() && is_made_of(b":ywdh") => &mut header.uptime,
        // Without a number before it, the word could be any program's name or level.
        false if header.sequence.is_empty() => return None,
        false => &mut header.hostname,
    };
    part.is_empty().then(|| *part = word).map(|()| rest.trim_ascii_start())
}

/// Reads the host from what follows the time, unless the sender left it out.
#[inline]
fn hostname<'a>(text: &'a [u8], header: &mut Header<'a>) -> &'a [u8] {
    let text = match text.strip_prefix(b":") {
        Some(rest) => return rest.trim_ascii_start(),
        None => text.trim_ascii_start(),
    };
    let (word, rest) = first_word(text);
    let name = match word.strip_suffix(b":") {
        Some(b"") => return rest,
        _ if !header.hostname.is_empty() => return text,
        Some(name) if starts_with_cisco_tag(rest) && !name.ends_with(b"]") => name,
        // An IPv6 address can end in two colons.
        Some(name) if !name.ends_with(b":") => return text,
        _ if word.iter().any(|byte| matches!(byte, b'[' | b'=' | b'|' | b'{' | b',' | b'"')) => {
            return text;
        }
        _ => word,
    };
    header.hostname = name;
    rest.strip_prefix(b": ").unwrap_or(rest)
}

/// Reads `APP:`, `APP[PROCID]:` or `APP[PROCID]`, and returns the message.
#[inline]
fn tag<'a>(text: &'a [u8], header: &mut Header<'a>) -> Option<&'a [u8]> {
    let end = find(text, 0, |word| equal(word, b' ') | equal(word, b':') | equal(word, b'['));
    let (name, rest) = text.split_at(end);
    let (procid, rest) = match rest {
        [b'[', rest @ ..] => {
            let (procid, rest) = rest.split_at(rest.iter().position(|b| b" ]".contains(b))?);
            let rest = rest.strip_prefix(b"]")?;
            (procid, rest.strip_prefix(b":").or(matches!(rest, [] | [b' ', ..]).then_some(rest))?)
        }
        [b':', rest @ ..] if !rest.starts_with(b"//") => (&[][..], rest),
        _ => return None,
    };
    let is_data = name.iter().any(|byte| matches!(byte, b'=' | b'"' | b'{' | b','));
    if is_data || !name.iter().any(u8::is_ascii_alphabetic) {
        return None;
    }
    (header.appname, header.procid) = (name, procid);
    Some(rest.strip_prefix(b" ").unwrap_or(rest))
}

#[inline]
fn starts_with_cisco_tag(text: &[u8]) -> bool {
    text.starts_with(b"%")
        && first_word(text).0.strip_suffix(b":").and_then(cisco_severity).is_some()
}

/// The digit in a tag such as `%LINK-3-UPDOWN`.
fn cisco_severity(tag: &[u8]) -> Option<usize> {
    tag.strip_prefix(b"%")?.windows(3).find_map(|window| match *window {
        [b'-', digit @ b'0'..=b'7', b'-'] => Some(usize::from(digit - b'0')),
        _ => None,
    })
}

/// The text before the first space, and the text after it.
#[inline]
fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let (word, rest) = text.split_at(find(text, 0, |word| equal(word, b' ')));
    (word, rest.get(1..).unwrap_or_default())
}

/// The digits that `text` starts with, and the rest.
#[inline]
fn digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}
