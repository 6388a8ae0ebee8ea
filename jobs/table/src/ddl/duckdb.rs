//! A DuckDB view. Partition columns are cut from the file's name, which works for plain
//! directories too, lets DuckDB skip files, and never hides a column of the same name.

use logferry_encode::{ColumnType, Compression, Format};
use logferry_home::Id;
use logferry_record::reserved;
use logferry_spec::ShipSpec;

use super::names::lines;
use super::table::{Column, Level, Table};
use crate::ship_job::destination;

const FILE: &str = "__file__";
/// A record of 16 MiB, with room for its escapes.
const LINE_BYTES_MAX: usize = 32 << 20;

pub(super) fn text(text: &str) -> String {
    // A terminal would show a control character as something else.
    let spell = |c: char| match c {
        '\'' => "''".to_owned(),
        c if c.is_control() => format!("' || chr({}) || '", u32::from(c)),
        c => c.into(),
    };
    format!("'{}'", String::from_iter(text.chars().map(spell))).replace("'' || chr(", "chr(")
}

pub(super) fn name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn type_of(kind: ColumnType) -> &'static str {
    match kind {
        ColumnType::String => "VARCHAR",
        ColumnType::Boolean => "BOOLEAN",
        ColumnType::Int32 => "INTEGER",
        ColumnType::Int64 => "BIGINT",
        ColumnType::Float => "FLOAT",
        ColumnType::Double => "DOUBLE",
        ColumnType::Timestamp => "TIMESTAMPTZ",
    }
}

pub(super) fn statements(table: &mut Table) -> Result<Vec<String>, String> {
    let mut arguments = vec![text(&glob(table))];
    arguments.extend(compression(table)?);
    arguments.extend(["hive_partitioning = false".to_owned(), format!("filename = '{FILE}'")]);
    let (mut columns, from) = match table.format() {
        Format::Json => json(table, arguments),
        Format::Csv => csv(table, arguments),
        Format::Parquet => parquet(table, arguments),
        Format::Orc => {
            return Err("DuckDB cannot read ORC; ship format = \"parquet\" to a new prefix, or \
                        use another engine"
                .to_owned());
        }
    };
    let depth = table.layout.as_ref().map_or(0, Vec::len);
    columns.extend(table.levels.iter().map(|level| partition_column(level, depth)));
    if table.directories.is_empty() {
        table.notes.push("nothing is shipped yet, and DuckDB needs a file to make the view".into());
    }
    let view = Vec::from_iter(table.name.split('.').map(name)).join(".");
    let view = format!("CREATE OR REPLACE VIEW {view} AS\nSELECT\n{}\nFROM {from}", lines(columns));
    let secret = secret(&table.spec().clone(), table.job_id, &mut table.notes);
    Ok(secret.into_iter().chain([view]).collect())
}

/// DuckDB reaches OSS through its S3 endpoint.
pub(super) fn location(spec: &ShipSpec) -> String {
    let location = destination(spec);
    match location.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) {
        Some((_, rest)) => format!("s3://{rest}"),
        None => location,
    }
}

/// Every key has `_` before a digit, which a marker's has not.
fn glob(table: &Table) -> String {
    let literal = |text: &str| -> String {
        text.chars().map(|c| if "*?[".contains(c) { format!("[{c}]") } else { c.into() }).collect()
    };
    let directories =
        table.layout.as_ref().map_or("**/".to_owned(), |keys| "*/".repeat(keys.len()));
    let digits = if table.neighbour.is_some() { table.job_id.to_string() } else { "[0-9]".into() };
    let ending = match table.format() {
        _ if table.versions.iter().any(|spec| spec.layout.suffix.is_some()) => String::new(),
        format if format.is_text() => format!(".{format}*"),
        format => format!(".{format}"),
    };
    format!("{}/{directories}*_{digits}*{ending}", literal(&location(table.spec())))
}

/// The option that names the codec, unless the files' names show it.
fn compression(table: &Table) -> Result<Option<String>, String> {
    if !table.format().is_text() {
        return Ok(None);
    }
    let (mut codecs, mut is_shown) = (Vec::new(), true);
    for spec in &table.versions {
        let suffix = spec.layout.suffix.clone().unwrap_or_else(|| spec.encoding.suffix());
        let mut endings = [(".gz", "gzip"), (".zst", "zstd")].into_iter();
        let shown = endings.find(|(ending, _)| suffix.ends_with(ending)).map(|(_, codec)| codec);
        let codec = match spec.encoding.compression {
            Compression::None => None,
            Compression::Gzip => Some("gzip"),
            Compression::Zstd => Some("zstd"),
            codec => {
                return Err(format!(
                    "DuckDB cannot read {} with {codec}; ship compression = \"zstd\" or \"gzip\" \
                     to a new prefix",
                    table.format()
                ));
            }
        };
        is_shown &= shown == codec;
        codecs.push(codec.unwrap_or("uncompressed"));
    }
    codecs.dedup();
    match codecs[..] {
        _ if is_shown => Ok(None),
        [codec] => Ok(Some(format!("compression = '{codec}'"))),
        _ => Err("its files have several codecs, which `suffix` does not tell apart; ship to a \
                  new prefix"
            .to_owned()),
    }
}

fn call(function: &str, arguments: Vec<String>) -> String {
    format!("{function}(\n{}\n)", lines(arguments))
}

fn json(table: &Table, mut arguments: Vec<String>) -> (Vec<String>, String) {
    let column = |Column { name: key, alias, kind }: &Column| {
        let pointer = format!("/{}", key.replace('~', "~0").replace('/', "~1"));
        let value = format!("json_extract_string(json, {})", text(&pointer));
        let value = match kind {
            ColumnType::String if table.is_sampled && key == reserved::TIME => {
                format!("to_timestamp(TRY_CAST({value} AS BIGINT))")
            }
            ColumnType::String => value,
            // A cast alone would round a fraction that the sample did not show.
            ColumnType::Int32 | ColumnType::Int64 if table.is_sampled => {
                format!(r"TRY_CAST(regexp_extract({value}, '^-?\d+$') AS {})", type_of(*kind))
            }
            _ => format!("TRY_CAST({value} AS {})", type_of(*kind)),
        };
        format!("{value} AS {}", name(alias))
    };
    let whole = table.is_sampled.then(|| "json AS \"__record__\"".to_owned());
    arguments.push(format!("maximum_object_size = {LINE_BYTES_MAX}"));
    (
        table.columns.iter().map(column).chain(whole).collect(),
        call("read_ndjson_objects", arguments),
    )
}

fn csv(table: &Table, mut arguments: Vec<String>) -> (Vec<String>, String) {
    let (options, widths) = (&table.spec().encoding.csv, table.columns_by_version());
    let quote = text(if options.quote.is_empty() { "\"" } else { &options.quote });
    let types =
        table.columns.iter().map(|it| format!("{}: '{}'", text(&it.alias), type_of(it.kind)));
    arguments.extend([
        format!("columns = {{{}}}", Vec::from_iter(types).join(", ")),
        format!("auto_detect = false, header = {}, new_line = '\\n'", options.header),
        format!("delim = {}, quote = {quote}, escape = {quote}", text(&options.delimiter)),
        // A lone column's null is quoted, or its row would be a blank line.
        format!(
            "nullstr = {}, allow_quoted_nulls = {}",
            text(&options.null),
            widths[0].len() == 1 && options.null.is_empty()
        ),
        format!("max_line_size = {LINE_BYTES_MAX}, buffer_size = {LINE_BYTES_MAX}"),
    ]);
    if widths[0].len() < table.columns.len() {
        // DuckDB cannot pad rows in parallel if a value has a line break.
        arguments.push("null_padding = true, parallel = false".to_owned());
    }
    (table.columns.iter().map(|it| name(&it.alias)).collect(), call("read_csv", arguments))
}

fn parquet(table: &Table, mut arguments: Vec<String>) -> (Vec<String>, String) {
    let select = |it: &Column| match it.name == it.alias {
        true => name(&it.name),
        false => format!("{} AS {}", name(&it.name), name(&it.alias)),
    };
    let columns = table.columns.iter().map(select).collect();
    let first = &table.columns_by_version()[0];
    let added = table.columns.iter().filter(|it| first.iter().all(|old| old.name != it.name));
    let added =
        Vec::from_iter(added.map(|it| format!("NULL::{} AS {}", type_of(it.kind), name(&it.name))));
    if added.is_empty() {
        return (columns, call("read_parquet", arguments));
    }
    arguments.push("union_by_name = true".to_owned());
    // The second part has no rows. It gives a type to a column that no file has yet.
    let (files, added) = (call("read_parquet", arguments), added.join(", "));
    (columns, format!("(FROM {files} UNION ALL BY NAME SELECT {added} WHERE false)"))
}

fn partition_column(level: &Level, depth: usize) -> String {
    let mut value = format!("split_part({FILE}, '/', -{})", depth - level.depth + 1);
    if let Some(key) = &level.key.name {
        value = format!("substr({value}, {})", key.chars().count() + 2);
    }
    if level.is_escaped() {
        // A value that is not UTF-8 stays as the directory spells it.
        value = format!("nullif({value}, '__HIVE_DEFAULT_PARTITION__')");
        value = format!("coalesce(try(url_decode({value})), {value})");
    }
    format!("{value} AS {}", name(&level.alias))
}

/// Tells DuckDB how to reach a remote bucket. It holds no key.
pub(super) fn secret(spec: &ShipSpec, job: Id, notes: &mut Vec<String>) -> Option<String> {
    let scope = location(spec);
    scope.strip_prefix("s3://")?;
    let bucket = spec.bucket.clone();
    let is_oss = bucket.url.to_lowercase().starts_with("oss://");
    let variable = |name| std::env::var(name).ok().filter(|text| !is_oss && !text.is_empty());
    let region = bucket.region.map(|region| region.trim_start_matches("oss-").to_owned());
    let at_alibaba =
        region.iter().filter(|_| is_oss).map(|it| format!("s3.oss-{it}.aliyuncs.com")).next();
    let endpoint = bucket.endpoint.or_else(|| variable("AWS_ENDPOINT_URL")).or(at_alibaba);
    let mut options = vec!["TYPE s3".to_owned(), "PROVIDER credential_chain".to_owned()];
    options.extend(region.map(|region| format!("REGION {}", text(&region))));
    if let Some(endpoint) = &endpoint {
        let (scheme, host) = endpoint.split_once("://").unwrap_or(("https", endpoint));
        let host = host.rsplit('@').next().unwrap_or(host).trim_end_matches('/');
        let style = if host.ends_with(".aliyuncs.com") { "vhost" } else { "path" };
        options.push(format!(
            "ENDPOINT {}, URL_STYLE '{style}', USE_SSL {}",
            text(host),
            scheme != "http"
        ));
    }
    options.push(format!("SCOPE {}", text(&scope)));
    if is_oss {
        let missing = if endpoint.is_none() { ", and an ENDPOINT in the secret" } else { "" };
        notes.push(format!(
            "DuckDB needs the OSS key in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY{missing}"
        ));
    }
    Some(format!("CREATE OR REPLACE SECRET logferry_{job} (\n{}\n)", lines(options)))
}
