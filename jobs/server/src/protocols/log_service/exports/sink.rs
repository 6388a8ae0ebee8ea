//! An export's `sink` as keys of a `[[ship]]` table, and back. Objects get Log Service's framing
//! and suffixes, so that what reads them today goes on working.

use logferry_encode::{Compression, Format};
use logferry_spec::{Named, ShipSpec};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::error::ApiError;
use crate::lenient::{number, object, or_default};
use crate::protocols::log_service::responses::not_supported;

const SINK_TYPE: &str = "AliyunOSS";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Sink {
    pub role_arn: Option<String>,
    /// Only shown again. The operator's `[[bucket]]` says where the bucket is.
    pub endpoint: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(deserialize_with = "or_default")]
    bucket: String,
    prefix: Option<String>,
    suffix: Option<String>,
    path_format: Option<String>,
    path_format_type: Option<String>,
    time_zone: Option<String>,
    #[serde(deserialize_with = "number")]
    buffer_size: Option<u32>,
    #[serde(deserialize_with = "number")]
    buffer_interval: Option<u32>,
    #[serde(deserialize_with = "number")]
    delay_seconds: Option<u32>,
    #[serde(deserialize_with = "number")]
    delay_sec: Option<u32>,
    compression_type: Option<String>,
    content_type: Option<String>,
    #[serde(deserialize_with = "object")]
    content_detail: Map<String, Value>,
}

/// Clients send what is unset as empty.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

/// Whether a `roleArn` takes effect in `bucket`. Clients must send one, so without a list it is only
/// shown again, and the bucket's own keys write.
pub(super) fn lists_roles(named: &Named, bucket: &str) -> bool {
    named.buckets.get(bucket).is_some_and(|bucket| bucket.roles.is_some())
}

fn automatic_suffix(format: &str, compression: &str) -> String {
    let codec = match compression {
        "snappy" => ".snappy",
        "gzip" => ".gz",
        "zstd" => ".zst",
        _ => "",
    };
    if format == "json" { codec.to_owned() } else { format!("{codec}.{format}") }
}

impl Sink {
    /// Null stands for a key that is to have its default.
    pub fn settings(&self, named: &Named) -> Result<Value, ApiError> {
        if given(&self.kind).is_some_and(|kind| kind != SINK_TYPE) {
            return Err(not_supported("this type of sink; give AliyunOSS"));
        }
        if given(&self.path_format_type).is_some_and(|kind| kind != "time") {
            return Err(not_supported("this pathFormatType; give time"));
        }
        let format = given(&self.content_type).unwrap_or("json").to_ascii_lowercase();
        let compression = given(&self.compression_type).unwrap_or("none").to_ascii_lowercase();
        let is_text = format == "json" || format == "csv";
        let amount =
            |number: Option<u32>, unit| number.filter(|&it| it > 0).map(|it| format!("{it}{unit}"));
        Ok(json!({
            "bucket": self.bucket,
            "endpoint": null,
            "region": null,
            "addressing": null,
            "credentials": null,
            "ca_file": null,
            "encryption": null,
            "kms_key": null,
            "role": given(&self.role_arn).filter(|_| lists_roles(named, &self.bucket)),
            "prefix": self.prefix,
            "partition": given(&self.path_format),
            "time_zone": given(&self.time_zone).unwrap_or("+0800"),
            "suffix": given(&self.suffix).map_or(automatic_suffix(&format, &compression), str::to_owned),
            "size": amount(self.buffer_size, "MiB"),
            "interval": amount(self.buffer_interval, "s"),
            "delay": amount(self.delay_seconds, "s").or(amount(self.delay_sec, "s")),
            "format": format,
            "compression": if is_text && compression == "snappy" { "snappy-raw" } else { &compression },
            "columns": self.content_detail.get("columns").filter(|_| format != "json"),
            "json": (format == "json").then(|| json!({ "tags": self.flag("enableTag") })),
            "csv": (format == "csv").then(|| self.csv()).transpose()?,
        }))
    }

    fn flag(&self, key: &str) -> bool {
        self.content_detail.get(key).is_some_and(|flag| flag == true || flag == "true")
    }

    fn csv(&self) -> Result<Value, ApiError> {
        let text = |key, default| {
            let text = self.content_detail.get(key).and_then(Value::as_str);
            text.filter(|text| !text.is_empty()).unwrap_or(default)
        };
        if text("lineFeed", "\n") != "\n" {
            return Err(not_supported("this lineFeed; rows end in a line feed"));
        }
        if !["", "\"", text("quote", "")].contains(&text("escape", "")) {
            return Err(not_supported("this escape; a quote inside a value is doubled"));
        }
        Ok(json!({
            "header": self.flag("header"),
            "delimiter": text("delimiter", ","),
            "quote": text("quote", ""),
            "null": text("null", ""),
        }))
    }
}

/// All of a sink but where its bucket is.
pub(super) fn shown(spec: &ShipSpec) -> Value {
    let (encoding, layout) = (spec.full_encoding(), &spec.layout);
    let (format, csv) = (encoding.format.to_string(), &encoding.csv);
    let compression = match encoding.compression {
        Compression::SnappyRaw => "snappy".to_owned(),
        other => other.to_string(),
    };
    let suffix = layout.suffix.clone().unwrap_or_else(|| encoding.suffix());
    let detail = match encoding.format {
        Format::Json => json!({ "enableTag": encoding.json.tags }),
        Format::Csv => json!({
            "columns": Vec::from_iter(encoding.columns.iter().map(|column| &column.name)),
            "delimiter": csv.delimiter,
            "quote": csv.quote,
            "escape": csv.quote,
            "null": csv.null,
            "header": csv.header,
            "lineFeed": "\n",
        }),
        Format::Parquet | Format::Orc => json!({ "columns": encoding.columns }),
    };
    json!({
        "type": SINK_TYPE,
        "prefix": layout.prefix,
        "suffix": if suffix == automatic_suffix(&format, &compression) { "" } else { &suffix },
        "pathFormat": layout.partition,
        "pathFormatType": "time",
        "timeZone": layout.time_zone,
        "bufferSize": spec.size.div_ceil(1 << 20),
        "bufferInterval": spec.interval.as_secs(),
        "delaySeconds": spec.delay.as_secs(),
        "compressionType": compression,
        "contentType": format,
        "contentDetail": detail,
    })
}
