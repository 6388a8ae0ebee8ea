// The frame around the pages: signing in, following the address, and keeping the page fresh.
//
// A page is a function of its context that gives `{ title, load, view, isStatic }`. `load` is called
// again every two seconds unless the page `isStatic`, and `view` shows what it gave.

import { destroyDetachedCharts } from "./charts.js";
import { h, render } from "./dom.js";
import { etlForm } from "./forms/etl.js";
import { logstoreForm } from "./forms/logstore.js";
import { shipForm } from "./forms/ship.js";
import { jobPage } from "./pages/job.js";
import { logstorePage } from "./pages/logstore.js";
import { overviewPage } from "./pages/overview.js";
import { signInPage } from "./pages/sign-in.js";
import { notice, sentence } from "./parts.js";
import { call } from "./server.js";
import { clock } from "./format.js";

const REFRESH_MS = 2000;
const PAGES = new Map([
  ["/", overviewPage],
  ["/logstore", logstorePage],
  ["/job", jobPage],
  ["/form/logstore", logstoreForm],
  ["/form/ship", shipForm],
  ["/form/etl", etlForm],
]);

/** The signed-in key, or why there is none any longer. */
let session = {};
/** The open page, with its latest data and what has gone wrong in it. */
let current;

const focusMain = () => document.querySelector("main").focus({ preventScroll: true });

function open() {
  const [path, query] = location.hash.slice(1).split("?");
  const opened = (current = { loads: 0, id: (current?.id ?? 0) + 1 });
  const context = {
    ...session,
    query: Object.fromEntries(new URLSearchParams(query)),
    redraw,
    refresh: () => refresh(opened),
    act: (...what) => act(opened, ...what),
    start,
  };
  opened.page = (session.key ? (PAGES.get(path) ?? overviewPage) : signInPage)(context);
  document.title = `${opened.page.title} · logferry`;
  redraw();
  scrollTo(0, 0);
  focusMain();
  refresh(opened).then(() => opened === current && document.querySelector("[autofocus]")?.focus());
}

async function refresh(opened) {
  if (opened !== current) return;
  clearTimeout(opened.timer);
  const turn = ++opened.loads;
  const outcome = await opened.page.load().then(
    (data) => ({ data, error: null, loaded: new Date() }),
    (error) => ({ error, ...([403, 404].includes(error.status) && { data: null }) }),
  );
  if (opened !== current || turn !== opened.loads) return;
  Object.assign(opened, outcome);
  if (!document.hidden && !(opened.page.isStatic && opened.data)) {
    opened.timer = setTimeout(() => refresh(opened), REFRESH_MS);
  }
  redraw();
}

/** Makes a call that changes something, and goes to `nextUrl` if it works. */
async function act(opened, name, body, nextUrl) {
  opened.refusal = await call(name, body).then(
    () => null,
    (error) => error,
  );
  if (nextUrl && !opened.refusal) location.hash = nextUrl;
  else await refresh(opened);
  if (opened.refusal) scrollTo(0, 0);
}

function errorNotice({ error, data, loaded }) {
  if (!error) return null;
  const next = data
    ? `What you see is from ${clock(loaded)}; trying again.`
    : h("a", { href: "#/" }, "Go to the overview");
  return notice("bad", sentence(error.message), h("p", next));
}

function redraw() {
  const { page, data, error, refusal, id } = current;
  const signOut = () =>
    call("sign-out").then(
      () => showSignIn(),
      () => refresh(current),
    );
  const bar = h(
    "header.bar",
    h("button.skip", { onclick: focusMain }, "Skip to the page"),
    h("a.brand", { href: "#/" }, h("img", { src: "/console/icon.svg", alt: "" }), "logferry"),
    h("nav", h("a", { href: "#/" }, "Overview")),
    h("span.faint.who", { title: "The signed-in access key" }, session.key),
    h("button.small", { onclick: signOut }, "Sign out"),
  );
  const main = h(
    "main",
    { key: id, tabindex: -1, class: error && data && "stale" },
    errorNotice(current),
    refusal && notice("bad", sentence(refusal.message)),
    data ? page.view(data) : !error && h("p.empty", "Loading…"),
  );
  render(document.getElementById("app"), [session.key ? bar : null, main]);
  destroyDetachedCharts();
}

function showSignIn(reason) {
  session = { reason };
  open();
}

async function start() {
  session = await call("session").catch(({ status, message }) => ({
    reason: status !== 401 && message,
  }));
  open();
}

addEventListener("hashchange", open);
addEventListener("signedout", ({ detail }) => session.key && showSignIn(detail));
document.onvisibilitychange = () => current && !document.hidden && refresh(current);
start();
