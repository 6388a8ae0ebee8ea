// The form for a logstore.

import { logstoreUrl } from "../parts.js";
import { whole, word } from "./fields.js";
import { formPage } from "./form.js";

const fields = [
  word("name", "Name", { isWide: true, hint: "`name`, or `project/name`" }),
  whole("shards", "Shards", { hint: "They can be split and merged later" }),
  word("ttl", "Keep records for", {
    placeholder: "forever",
    hint: "Such as `30d`. A record that a job has yet to finish never expires",
  }),
  word("max_size", "Most stored data", {
    placeholder: "no limit",
    hint: "Such as `50GiB`. A full logstore refuses writes until records expire",
  }),
];

export const logstoreForm = (context) =>
  formPage(context, {
    kind: "logstore",
    noun: "logstore",
    sections: () => [{ title: "Logstore", fields }],
    urlOf: logstoreUrl,
  });
