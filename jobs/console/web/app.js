// The frame around the pages: signing in, following the address, and keeping the page fresh.
//
// A page is a function of its context that gives `{ title, load, view, isStatic }`. `load` is called
// again every two seconds unless the page `isStatic`, and `view` shows what it gave.

import { destroyDetachedCharts } from "./charts.js";
import { h, render } from "./dom.js";
import { discardAllDrafts } from "./forms/draft.js";
import { etlForm } from "./forms/etl.js";
import { logstoreForm } from "./forms/logstore.js";
import { shipForm } from "./forms/ship.js";
import { doctorPage } from "./pages/doctor.js";
import { jobPage } from "./pages/job.js";
import { keysPage } from "./pages/keys.js";
import { logstorePage } from "./pages/logstore.js";
import { overviewPage } from "./pages/overview.js";
import { searchPage } from "./pages/search.js";
import { signInPage } from "./pages/sign-in.js";
import { notice, sentence } from "./parts.js";
import { call } from "./server.js";
import { clock } from "./format.js";

const REFRESH_MS = 2000;
/** When an answer takes this much longer than the last one did, what is shown is marked as old. */
const OVERDUE_MS = 4000;
const PAGES = new Map([
  ["/", overviewPage],
  ["/logstore", logstorePage],
  ["/search", searchPage],
  ["/job", jobPage],
  ["/keys", keysPage],
  ["/doctor", doctorPage],
  ["/form/logstore", logstoreForm],
  ["/form/ship", shipForm],
  ["/form/etl", etlForm],
]);
const NEED_A_NAME = [logstorePage, searchPage, jobPage];

/** The signed-in key, or why there is none any longer. */
let session = {};
/** The open page, with its latest data and what has gone wrong in it. */
let current;

const focusMain = () => document.querySelector("main").focus({ preventScroll: true });

function open() {
  const [path, query] = location.hash.slice(1).split("?");
  const opened = { loads: 0, id: (current?.id ?? 0) + 1 };
  const context = {
    ...session,
    query: Object.fromEntries(new URLSearchParams(query)),
    redraw,
    refresh: () => refresh(opened),
    act: (...what) => act(opened, ...what),
    start,
  };
  const page = PAGES.get(path || "/");
  if (!page || (NEED_A_NAME.includes(page) && !context.query.name)) return location.replace("#/");
  current = opened;
  // A question about the last page must not be answered on this one.
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  opened.page = (session.key ? page : signInPage)(context);
  document.title = `${opened.page.title} · logferry`;
  redraw();
  scrollTo(0, 0);
  focusMain();
  refresh(opened).then(() => opened === current && document.querySelector("[autofocus]")?.focus());
}

async function refresh(opened) {
  if (opened !== current) return;
  clearTimeout(opened.timer);
  const [turn, began] = [++opened.loads, performance.now()];
  const overdue = setTimeout(
    () => {
      if (turn !== opened.loads || !opened.data || opened.error) return;
      opened.error = new Error("the server is slow to answer");
      redraw();
    },
    OVERDUE_MS + (opened.tookMs ?? 0),
  );
  const outcome = await opened.page.load().then(
    (data) => ({ data, error: null, loaded: new Date(), tookMs: performance.now() - began }),
    (error) => ({ error, ...([403, 404].includes(error.status) && { data: null }) }),
  );
  clearTimeout(overdue);
  if (opened !== current || turn !== opened.loads) return;
  Object.assign(opened, outcome);
  if (!document.hidden && !(opened.page.isStatic && opened.data)) {
    opened.timer = setTimeout(() => refresh(opened), REFRESH_MS);
  }
  redraw();
}

/** Makes a call that changes something, one at a time, and goes to `nextUrl` if it works. */
async function act(opened, name, body, nextUrl) {
  if (opened !== current || opened.isActing) return;
  opened.isActing = true;
  report(opened, null);
  const { done, error } = await call(name, body).catch((error) => ({ error }));
  if (done || error) report(opened, { done, error });
  const leaves = nextUrl && !error && opened === current && location.hash !== nextUrl;
  opened.isActing = false;
  if (leaves) location.hash = nextUrl;
  else await refresh(opened);
}

function report(opened, action) {
  opened.action = action && { ...action, time: new Date() };
  redraw();
  if (action && opened === current) scrollTo(0, 0);
}

function actionNotice(opened) {
  if (!opened.action) return null;
  const { done, error, time } = opened.action;
  const isBack = error?.status === 0 && opened.loaded > time;
  const message = isBack
    ? `the action at ${clock(time)} got no answer; this page shows whether it was done`
    : (done ?? error.message);
  const dismiss = h("button.small", { onclick: () => report(opened, null) }, "Dismiss");
  return notice(done || isBack ? "calm" : "bad", h("div.spread", sentence(message), dismiss));
}

function errorNotice({ error, data, loaded }) {
  if (!error) return null;
  const next = data
    ? `What you see is from ${clock(loaded)}; trying again.`
    : h("a", { href: "#/" }, "Go to the overview");
  return notice("bad", sentence(error.message), h("p", next));
}

function redraw() {
  const { page, data, error, id } = current;
  const signOut = () =>
    call("sign-out").then(
      () => {
        discardAllDrafts();
        showSignIn();
      },
      (error) => report(current, { error }),
    );
  const bar = h(
    "header.bar",
    h("button.skip", { onclick: focusMain }, "Skip to the page"),
    h("a.brand", { href: "#/" }, h("img", { src: "/console/icon.svg", alt: "" }), "logferry"),
    h(
      "nav",
      h("a", { href: "#/" }, "Overview"),
      session.isRoot && [
        h("a", { href: "#/keys" }, "Keys"),
        h("a", { href: "#/doctor" }, "Doctor"),
      ],
    ),
    h("span.faint.who", { title: "The signed-in access key" }, session.key),
    h("button.small", { onclick: signOut }, "Sign out"),
  );
  const main = h(
    "main",
    { key: id, tabindex: -1, class: error && data && "stale" },
    errorNotice(current),
    actionNotice(current),
    data ? page.view(data) : !error && h("p.empty", "Loading…"),
  );
  const focused = document.activeElement;
  const card = focused?.closest("section");
  render(document.getElementById("app"), [session.key ? bar : null, main]);
  // A keyboard user whose button has gone goes on from the same card.
  if (focused && !focused.isConnected) {
    if (card?.isConnected) card.focus({ preventScroll: true });
    else focusMain();
  }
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
