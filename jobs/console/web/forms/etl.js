// The form for an ETL job, and its preview of records before and after the function.

import { h } from "../dom.js";
import { jobUrl } from "../parts.js";
import { count, counted } from "../format.js";
import { choice, choiceOf, code, flag, json, lines, literal, text, whole, word } from "./fields.js";
import { endField, formPage, jobFields, needsLogstore, startField, whereField } from "./form.js";

const PARSERS = ["access", "json", "regex", "grok", "delimited", "key_value", "logfmt", "syslog"];

function parseFields(valueOf) {
  const format = choice("parameter.format", "Format", { options: PARSERS });
  const is = (...formats) => formats.includes(valueOf(format));
  return [
    format,
    text("parameter.field", "Field to parse", { placeholder: "content" }),
    is("access") &&
      text("parameter.line_format", "The server's log format", {
        isWide: true,
        placeholder: "common or combined",
      }),
    is("regex", "grok") &&
      lines("parameter.pattern", "Patterns", { isWide: true, hint: "Tried in order" }),
    is("grok") &&
      json("parameter.definitions", "Your own patterns", { placeholder: '{ "ID": "[a-f0-9]+" }' }),
    is("delimited") && lines("parameter.columns", "Columns", { isWide: true }),
    is("delimited", "key_value") &&
      text("parameter.delimiter", "Delimiter", { placeholder: is("delimited") ? "," : "a space" }),
    is("delimited") && literal("parameter.quote", "Quote", { initial: '"' }),
    is("key_value") && text("parameter.separator", "Separator", { placeholder: "=" }),
    text("parameter.time_field", "Field with the time"),
    text("parameter.time_format", "Time format", { placeholder: "the common ones" }),
    word("parameter.time_zone", "Time zone", { placeholder: "UTC" }),
    choiceOf("parameter.on_error", "A record that does not parse", {
      fail: "Fails",
      keep: "Passes unchanged",
      drop: "Is dropped",
    }),
    flag("parameter.keep_field", "Keep the parsed field"),
  ];
}

const maskFields = () => [
  flag("parameter.email", "Hide e-mail addresses", { initial: true }),
  flag("parameter.card", "Hide card numbers", { initial: true }),
  flag("parameter.ip", "Cut IP addresses to their network", { initial: true }),
  flag("parameter.metadata", "Search topic, source and tags too"),
  lines("parameter.fields", "Search only these fields"),
  lines("parameter.except", "Do not search these"),
  lines("parameter.patterns", "Also hide these patterns"),
  lines("parameter.hash", "Hash these fields"),
  text("parameter.replacement", "Replacement", { placeholder: "[email], [card], [redacted]" }),
  text("parameter.hash_key", "Hash key", { hint: "It is stored with the job, as written" }),
  whole("parameter.ipv4_prefix", "IPv4 bits kept", { placeholder: "24" }),
  whole("parameter.ipv6_prefix", "IPv6 bits kept", { placeholder: "48" }),
];

const filterFields = () => [
  json("parameter.keep_if", "Keep if", { placeholder: '{ "status": { "at_least": 500 } }' }),
  json("parameter.drop_if", "Drop if", { placeholder: '{ "path": { "matches": "^/healthz" } }' }),
];

const pickFields = () => [
  lines("parameter.keep", "Keep only these"),
  lines("parameter.drop", "Drop these"),
  json("parameter.rename", "Rename", { placeholder: '{ "client": "ip" }' }),
  flag("parameter.metadata", "Apply these to topic, source and tags too"),
];

const parameters = json("parameter", "Parameters", { hint: "A JSON object, or nothing" });
const program = code("function.vrl", "Program", {
  show: (value) => value ?? ".checked = true\n",
  hint: "`.` is the record. `abort` drops it",
});

/** Each way to give a function: its label, and its fields. A template's way is its name. */
const WAYS = {
  replicate: ["Template: copy records unchanged", () => []],
  parse: ["Template: parse text into fields", parseFields],
  filter: ["Template: keep or drop records", filterFields],
  fields: ["Template: keep, drop and rename fields", pickFields],
  mask: ["Template: mask personal data", maskFields],
  vrl: ["A VRL program", () => [program, parameters]],
  named: [
    "A function of the operator's",
    (_, names) => [choice("function", "Its name", { options: names }), parameters],
  ],
  list: [
    "Several steps",
    () => [
      json("function", "Steps", {
        placeholder: '[{ "template": "mask" }, { "vrl": "del(.user)" }]',
      }),
      parameters,
    ],
  ],
};

function wayOf(given) {
  if (typeof given === "string") return "named";
  return Array.isArray(given) ? "list" : (given?.template ?? (given && "vrl"));
}

/** The parameters of a function that cannot be shown are offered to the named one that follows it. */
const hasStoredWay = (way, stored) =>
  Boolean(stored) && way === (wayOf(stored.table.function) ?? "named");

/** A stored parameter with no field of its own belongs to the stored function. */
function keeps(key, { valueOf, stored }) {
  if (key === "function" || (key === "parameter" && !stored.table.function)) return false;
  const way = valueOf(choice("way", "Function", { options: [] }));
  return !key.startsWith("parameter") || hasStoredWay(way, stored);
}

function sections(form) {
  const { valueOf, choices, stored } = form;
  const offered = Object.entries(WAYS).filter(
    ([way]) => way !== "named" || choices.functions.length,
  );
  const labels = Object.fromEntries(offered.map(([way, [label]]) => [way, label]));
  const way = choiceOf("way", "Function", labels, {
    isWide: true,
    isUnshown: stored?.unshown.includes("function"),
    answersFor: ["function", "parameter"],
  });
  // What was typed or stored for one way must not turn up in another.
  const isFresh = !hasStoredWay(valueOf(way), stored);
  const ownOf = (field) => ({ ...field, id: `${valueOf(way)} ${field.key}`, isFresh });
  const own = WAYS[valueOf(way)]?.[1]((field) => valueOf(ownOf(field)), choices.functions) ?? [];

  const logstore = (key, label, more) =>
    word(key, label, { suggestions: choices.targets, ...more });
  const onFailure = choice("on_failure", "A record that keeps failing", {
    labels: { hold: "Holds its shard", dead_letter: "Is set aside as a dead letter" },
  });
  const [name, source] = jobFields(form, "etl");
  const target = logstore("target", "Target logstore", {
    hint: "It is created if it is missing",
    placeholder: "none: the output is dropped",
    show: (value) => value ?? (stored ? "" : `${valueOf(source)}-out`),
  });
  const failures = [
    onFailure,
    whole("max_retries", "Retries"),
    ...(valueOf(onFailure) === "hold"
      ? []
      : [
          logstore("dead_letter", "Logstore for dead letters", { hint: "They are not masked" }),
          whole("max_dead_letters", "Most dead letters in a task"),
        ]),
  ];
  const more = [
    startField,
    endField,
    word("size", "Most data in a call"),
    word("timeout", "Timeout of a call"),
    whole("concurrency", "Calls at once in a shard", { placeholder: "by function" }),
    text("key_field", "Field that picks the target's shard"),
    logstore("log_logstore", "Logstore for a record of each task"),
  ];
  const interval = word("interval", "Interval", { hint: "The longest that a record waits" });
  return [
    { title: "Source and target", fields: [name, source, target, interval, whereField] },
    { title: "Processing", fields: [way, ...own.filter(Boolean).map(ownOf)] },
    { title: "Failures", fields: failures },
    { title: "More settings", fields: more, isFolded: true },
  ];
}

function preview({ sampled, returned, failed, examples, log, unmasked }) {
  if (!examples.length) return null;
  const example = ({ before, after, failure }) =>
    h(
      "dl.example",
      h("dt", "In"),
      h("dd", h("pre", before)),
      h("dt", failure ? "Fails" : "Out"),
      h(
        "dd",
        after.map((line) => h("pre.after", line)),
        !after.length && (failure ? h("p.problem", failure) : h("p.faint", "Dropped")),
      ),
    );
  return [
    h(
      "p",
      `Of ${counted(sampled, "sample record")}, ${count(returned)} came out and ${count(failed)} failed.`,
    ),
    unmasked?.length > 0 && h("p.faint", `Not covered by masking: ${unmasked.join(", ")}.`),
    examples.map(example),
    log.length > 0 && [h("h3", "Log"), h("pre", log.join("\n"))],
  ];
}

export const etlForm = (context) =>
  formPage(context, {
    kind: "etl",
    noun: "ETL job",
    sections,
    preview,
    obstacle: needsLogstore,
    unpack: (table) => ({ ...table, way: wayOf(table.function) }),
    pack: ({ way, ...table }) => ({
      function: way === "list" ? [] : way && { template: way },
      ...table,
    }),
    keeps,
    urlOf: jobUrl,
  });
