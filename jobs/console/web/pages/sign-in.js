// Signing in with an access key.

import { h } from "../dom.js";
import { notice, prose, sentence } from "../parts.js";
import { call } from "../server.js";

export function signInPage({ reason, redraw, start }) {
  let problem = reason;

  async function submit(event) {
    event.preventDefault();
    const [id, secret] = [...new FormData(event.target).values()].map((text) => text.trim());
    try {
      await call("sign-in", { id, secret });
      await start();
    } catch (error) {
      problem = error.message;
      redraw();
    }
  }

  const field = (id, label, more) =>
    h(
      "div.field",
      h("label", { for: id }, label),
      h("input", { id, name: id, required: true, spellcheck: "false", ...more }),
    );

  const view = () =>
    h(
      "form.card.sign-in",
      { onsubmit: submit },
      h("h1.brand", h("img", { src: "/console/icon.svg", alt: "" }), "logferry"),
      problem && notice("bad", sentence(problem)),
      field("id", "Access key ID", { autocomplete: "username", autofocus: true }),
      field("secret", "Secret", { type: "password", autocomplete: "current-password" }),
      h("button.primary", "Sign in"),
      h(
        "p.faint",
        prose(
          "`logferry serve` shows the root key at its first start. `logferry key create` makes others.",
        ),
      ),
    );

  return { title: "Sign in", isStatic: true, load: async () => ({}), view };
}
