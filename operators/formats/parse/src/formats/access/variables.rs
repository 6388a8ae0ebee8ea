//! The variables of nginx's and Apache's log formats, and the fields that they become. Those of the
//! combined format get the names that `access` gives them, so a job can change from one to the other.

/// What a variable's values look like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Text,
    Integer,
    Decimal,
    /// One value, or several with commas between them.
    List,
    /// Text with this many spaces in it, which is at least one.
    Spaced(usize),
}

#[derive(Debug)]
pub(super) struct Variable {
    pub name: String,
    pub shape: Shape,
}

impl Variable {
    /// Nothing tells where `next` starts, so the two make one field.
    pub fn merge(&mut self, next: &Self) {
        if (&*self.name, &*next.name) != ("path", "query") {
            self.name = format!("{}_{}", self.name, next.name);
        }
        self.shape = Shape::Text;
    }
}

pub(super) enum Token {
    Byte(u8),
    Variable(Variable),
}

fn variable(name: &str, shape: Shape) -> Token {
    Token::Variable(Variable { name: name.to_owned(), shape })
}

/// Reads a format. One with a `$name` is nginx's.
pub(super) fn tokens(text: &str) -> Result<Vec<Token>, String> {
    let text = without_quotes(text)?;
    if text.contains('\n') {
        return Err("it has a line break; give it on one line, or in quotes as nginx does".into());
    }
    let starts_name = |letter: char| letter.is_ascii_alphabetic() || letter == '{';
    let is_nginx = text.split('$').skip(1).any(|rest| rest.starts_with(starts_name));
    let (mut tokens, mut rest) = (Vec::new(), text.as_str());
    while let Some(letter) = rest.chars().next() {
        rest = &rest[letter.len_utf8()..];
        match (letter, rest.as_bytes().first()) {
            ('$', _) if is_nginx && rest.starts_with(starts_name) => {
                rest = nginx(rest, &mut tokens)?
            }
            ('%', _) if !is_nginx => rest = apache(rest, &mut tokens)?,
            ('\\', Some(&escaped @ (b'"' | b'\'' | b'\\' | b't'))) => {
                tokens.push(Token::Byte(if escaped == b't' { b'\t' } else { escaped }));
                rest = &rest[1..];
            }
            _ => tokens.extend(letter.encode_utf8(&mut [0; 4]).bytes().map(Token::Byte)),
        }
    }
    Ok(tokens)
}

/// The format itself, if `text` is a whole directive or nginx's row of quoted strings.
fn without_quotes(text: &str) -> Result<String, String> {
    let is_directive = |start| text.trim_start().starts_with(start);
    if !["log_format ", "LogFormat ", "'"].into_iter().any(is_directive) {
        return Ok(text.to_owned());
    }
    let (mut format, mut quote, mut letters) = (String::new(), None, text.chars());
    while let Some(letter) = letters.next() {
        match quote {
            None => quote = matches!(letter, '\'' | '"').then_some(letter),
            Some(open) if letter == open => quote = None,
            Some(_) if letter == '\\' => format.extend([letter].into_iter().chain(letters.next())),
            Some(_) => format.push(letter),
        }
    }
    quote.map_or(Ok(format), |quote| Err(format!("a {quote} in it is not closed")))
}

/// Reads the variable after a `$`, and returns the rest.
fn nginx<'a>(text: &'a str, tokens: &mut Vec<Token>) -> Result<&'a str, String> {
    let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let (name, rest) = match text.strip_prefix('{') {
        Some(text) => (text.split_once('}').filter(|(name, _)| !name.is_empty()))
            .ok_or("a ${ in it is not followed by a name and }")?,
        None => text.split_at(text.find(|letter| !is_in_name(letter)).unwrap_or(text.len())),
    };
    tokens.push(match name {
        "remote_addr" => variable("client", Shape::List),
        "remote_user" => variable("user", Shape::Text),
        "time_local" => variable("time", Shape::Spaced(1)),
        "time_iso8601" => variable("time", Shape::Text),
        "request" => variable(name, Shape::Spaced(2)),
        "request_method" => variable("method", Shape::Text),
        "request_uri" => variable("path", Shape::Text),
        "server_protocol" => variable("protocol", Shape::Text),
        "body_bytes_sent" => variable("bytes", Shape::Integer),
        "http_referer" => variable("referer", Shape::Text),
        "http_user_agent" => variable("agent", Shape::Text),
        "status"
        | "bytes_sent"
        | "request_length"
        | "connection"
        | "connection_requests"
        | "server_port"
        | "pid" => variable(name, Shape::Integer),
        "request_time" | "msec" | "gzip_ratio" => variable(name, Shape::Decimal),
        _ if name.starts_with("upstream_") || name.ends_with("forwarded_for") => {
            variable(name, Shape::List)
        }
        _ => variable(name, Shape::Text),
    });
    Ok(rest)
}

/// Reads the directive after a `%`, and returns the rest.
fn apache<'a>(text: &'a str, tokens: &mut Vec<Token>) -> Result<&'a str, String> {
    // These choose the statuses for which it is logged, or the first or last request.
    let is_modifier = |letter: char| letter.is_ascii_digit() || "<>!,".contains(letter);
    let (argument, rest) = match text.trim_start_matches(is_modifier).strip_prefix('{') {
        Some(rest) => rest.split_once('}').ok_or("a %{ in it is not closed")?,
        None => ("", text),
    };
    let mut letters = rest.trim_start_matches(is_modifier).chars();
    let letter = letters.next().ok_or("it ends within a % directive")?;
    let named = argument.to_ascii_lowercase().replace('-', "_");
    let (name, shape) = match (letter, named.as_str()) {
        ('%', _) => {
            tokens.push(Token::Byte(b'%'));
            return Ok(letters.as_str());
        }
        ('t', "") => {
            tokens.extend([Token::Byte(b'['), variable("time", Shape::Text), Token::Byte(b']')]);
            return Ok(letters.as_str());
        }
        ('t', _) => match argument.matches(' ').count() {
            0 => ("time", Shape::Text),
            spaces => ("time", Shape::Spaced(spaces)),
        },
        ('a', "c") => ("peer", Shape::Text),
        ('h' | 'a', _) => ("client", Shape::List),
        ('A', _) => ("server_addr", Shape::Text),
        ('l', _) => ("ident", Shape::Text),
        ('u', _) => ("user", Shape::Text),
        ('r', _) => ("request", Shape::Spaced(2)),
        ('m', _) => ("method", Shape::Text),
        ('U', _) => ("path", Shape::Text),
        ('q', _) => ("query", Shape::Text),
        ('H', _) => ("protocol", Shape::Text),
        ('s', _) => ("status", Shape::Integer),
        ('b' | 'B', _) => ("bytes", Shape::Integer),
        ('O', _) => ("bytes_sent", Shape::Integer),
        ('I', _) => ("bytes_received", Shape::Integer),
        ('S', _) => ("bytes_transferred", Shape::Integer),
        ('D', _) | ('T', "us") => ("request_time_us", Shape::Integer),
        ('T', "ms") => ("request_time_ms", Shape::Integer),
        ('T', _) => ("request_time", Shape::Integer),
        ('v' | 'V', _) => ("vhost", Shape::Text),
        ('p', "remote") => ("remote_port", Shape::Integer),
        ('p', _) => ("server_port", Shape::Integer),
        ('P', "" | "pid") => ("pid", Shape::Integer),
        ('P', _) => ("tid", Shape::Text),
        ('k', _) => ("keepalive_requests", Shape::Integer),
        ('f', _) => ("filename", Shape::Text),
        ('L', _) => ("log_id", Shape::Text),
        ('R', _) => ("handler", Shape::Text),
        ('X', _) => ("connection_status", Shape::Text),
        ('i', "referer") => ("referer", Shape::Text),
        ('i', "user_agent") => ("agent", Shape::Text),
        ('i', "x_forwarded_for") => ("http_x_forwarded_for", Shape::List),
        ('i', name) if !name.is_empty() => (&*format!("http_{name}"), Shape::Text),
        ('o', name) if !name.is_empty() => (&*format!("sent_http_{name}"), Shape::Text),
        ('C', name) if !name.is_empty() => (&*format!("cookie_{name}"), Shape::Text),
        ('e' | 'n' | 'x' | 'c', name) if !name.is_empty() => (name, Shape::Text),
        _ => {
            return Err(format!(
                "%{letter} is not a directive that is known here; write %{{NAME}}e in its place"
            ));
        }
    };
    tokens.push(variable(name, shape));
    Ok(letters.as_str())
}
