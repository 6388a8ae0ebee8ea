// The form for a shipping job, and its preview of object keys and rows.

import { h } from "../dom.js";
import { jobUrl, prose, snippet } from "../parts.js";
import { choice, choiceOf, columns, flag, literal, text, whole, word } from "./fields.js";
import { endField, formPage, jobFields, needsLogstore, startField, whereField } from "./form.js";

const FORMATS = { json: "JSON Lines", csv: "CSV", parquet: "Parquet", orc: "ORC" };
const TIMES = {
  first_receive: "When the object's first record came",
  receive: "When each record came",
  event: "Each record's own time",
};

const TABLES = { "": "Plain directories", iceberg: "Apache Iceberg" };

const OF_FORMAT = {
  json: [
    flag("json.metadata", "Write time, topic and source"),
    flag("json.tags", "Write tags"),
    flag("json.nanos", "Write nanoseconds"),
  ],
  csv: [
    literal("csv.delimiter", "Delimiter", { hint: "`tab` for a tab" }),
    literal("csv.quote", "Quote"),
    literal("csv.null", "Text for null"),
    flag("csv.header", "Write a header line"),
    flag("csv.spreadsheet", "Guard against spreadsheet formulas"),
  ],
  parquet: [flag("parquet.delta", "Use delta encodings")],
  orc: [choice("orc.timestamp", "Timestamps", { hint: "Trino and Athena need `plain`" })],
};

function sections(form) {
  const { valueOf, choices, stored } = form;
  const format = choice("format", "Format", { labels: FORMATS });
  const isText = ["json", "csv"].includes(valueOf(format));
  const offers = (codec) => isText || !codec.startsWith("snappy-");
  const compression = choice("compression", "Compression", { offers });
  const markers = flag("markers", "Write _SUCCESS in each complete period");
  const compact = flag("compact", "Merge small objects");
  const table = choiceOf("table", "Table", TABLES);
  const isParquet = valueOf(format) === "parquet";
  const isIceberg = isParquet && valueOf(table) === "iceberg";
  const columnList = columns("columns", "Columns", {
    hint:
      valueOf(format) === "json"
        ? "With none, records are written whole"
        : "With none, they are inferred",
  });
  const destination = [
    ...jobFields(form, "archive"),
    whereField,
    choice("bucket", "Bucket", {
      isUnshown: stored?.unshown.includes("bucket"),
      options: choices.buckets,
      hint: "The operator names buckets and their keys",
    }),
    text("prefix", "Directory", { placeholder: "the bucket's top" }),
    literal("partition", "Partition format", {
      hint: "strftime, and `{field}`",
      suggestions: ["%Y/%m/%d/%H/%M", "dt=%Y-%m-%d/part", "dt=%Y-%m-%d/hour=%H/part"],
    }),
    choice("partition_time", "Partition by", { labels: TIMES }),
    word("time_zone", "Time zone", {
      hint: "`+0800` or `Asia/Shanghai`",
      suggestions: Intl.supportedValuesOf("timeZone"),
    }),
    !isIceberg && text("suffix", "Object suffix", { placeholder: "by format and compression" }),
  ];
  const timing = [
    word("size", "Shipping size", { hint: "Of raw data in one shard" }),
    word("interval", "Shipping time", { hint: "Whichever of the two comes first" }),
    startField,
    endField,
  ];
  const more = [
    word("storage_class", "Storage class", { placeholder: "the bucket's own" }),
    word("role", "Role to assume", { placeholder: "none", hint: "An ARN that the bucket allows" }),
    word("delay", "Delay", { hint: "How old a record must be to be shipped" }),
    text("rest", "Column for all other fields", { placeholder: "_rest, if columns are inferred" }),
    choice("on_mismatch", "A value of the wrong type", {
      labels: { null: "Becomes null", fail: "Holds the job" },
    }),
    ["zstd", "gzip"].includes(valueOf(compression)) &&
      whole("level", "Compression level", { placeholder: "by codec" }),
    !isIceberg && markers,
    !isIceberg && valueOf(markers) && word("grace", "Wait for late events"),
    compact,
    valueOf(compact) && word("compact_size", "Merge up to"),
  ];
  const files = [
    format,
    compression,
    isParquet && table,
    isIceberg && word("keep_snapshots", "Keep snapshots for", { hint: "After the next one" }),
    ...OF_FORMAT[valueOf(format)],
    columnList,
  ];
  return [
    { title: "Source and destination", fields: destination },
    { title: "Files", fields: files },
    { title: "When to ship", fields: timing },
    { title: "More settings", fields: more, isFolded: true },
  ];
}

function preview({ bucket, keys, header, rows, columns, inferred }, set) {
  const types = new Map(columns.map((column) => [column.name, column.type]));
  const title = (name) => h("th", name, h("div.faint", types.get(name)));
  const cell = (value) => h("td", value ?? h("span.faint", "null"));
  const adopt = () => {
    const [rest, named] = [columns.at(-1), columns.slice(0, -1)];
    set("columns", named);
    set("rest", rest.name);
  };
  return [
    h("h3", "Object keys"),
    h("p.faint", "In ", h("code", bucket), ", for records that come now:"),
    keys.map((key) => h("pre", key)),
    rows.length > 0 && [
      h("h3", "First rows"),
      h(
        "div.scrolling",
        { tabindex: 0, role: "group", "aria-label": "First rows" },
        h(
          "table",
          h("thead", h("tr", header.map(title))),
          h(
            "tbody",
            rows.map((row) => h("tr", row.map(cell))),
          ),
        ),
      ),
      inferred && [
        h(
          "p.faint",
          "These columns are inferred, and are fixed from a larger sample when the job first runs.",
        ),
        h("button.small", { onclick: adopt }, "Edit these columns"),
      ],
    ],
  ];
}

const needsBucket = ({ buckets }) =>
  !buckets.length && [
    h(
      "p",
      prose(
        "The operator has named no bucket. Put one in a file, and start `logferry serve FILE`:",
      ),
    ),
    snippet(
      '[[bucket]]\nname = "lake"\nurl = "s3://my-logs"        # or a directory, or oss://NAME',
    ),
  ];

export const shipForm = (context) =>
  formPage(context, {
    kind: "ship",
    noun: "shipping job",
    sections,
    preview,
    obstacle: (choices) => needsBucket(choices) || needsLogstore(choices),
    urlOf: jobUrl,
  });
