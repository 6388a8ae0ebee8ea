// The overview of a key that sees nothing yet. It advises only what that key can do.

import { h } from "../dom.js";
import { card, empty, prose, sampleRequest, snippet } from "../parts.js";

const shellWord = (text) =>
  /^[\w./:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
const step = (title, ...content) => h("li", h("h3", title), content);

export function welcome({ grants, home, may_create: mayCreate }, key) {
  const grant = grants.find(({ right }) => right !== "read");
  if (!grant) {
    const scopes = grants.map(({ scope }) => scope).join(", ");
    const text = `This key may read ${scopes}, where there is no logstore yet. It may not write.`;
    return card("Nothing to see yet", null, empty(text));
  }
  const logstore = grant.scope.replace("*", "web");
  return card(
    "Send your first log",
    mayCreate && h("a.button", { href: "#/form/logstore" }, "New logstore"),
    h(
      "ol.steps",
      step(
        "Send a record",
        h(
          "p",
          prose(
            `With your key's secret in \`SECRET\`, this also creates the logstore \`${logstore}\`:`,
          ),
        ),
        sampleRequest(logstore, key),
        home && [
          h("p", "Or, on the server and as the user that runs it, append a file:"),
          snippet(
            `logferry write ${logstore} access.log --format access --home ${shellWord(home)}`,
          ),
        ],
      ),
      step("Watch it arrive", h("p", "The logstore appears on this page within seconds.")),
      mayCreate &&
        step(
          "Ship it",
          h("p", "A shipping job writes it to a bucket as JSON, CSV, Parquet or ORC."),
        ),
    ),
  );
}
