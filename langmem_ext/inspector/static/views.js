// Each view takes what it remembered from its last showing, and a way to be shown again.

import { call, change } from "./api.js";
import { openDetail, reject } from "./detail.js";
import { badge, badges, bar, button, card, empty, fill, h, minute } from "./dom.js";

const PAGE = 50;
const SHOWN = ["memories", "messages", "retired", "everything"];
const open = (record) => () => openDetail(record.id);
const percent = (share) => `${Math.round(100 * share)}%`;

function searchForm(label, value, onsearch, ...more) {
  const field = h("input", { type: "search", placeholder: label, "aria-label": label, value });
  const onsubmit = (event) => (event.preventDefault(), onsearch(field.value));
  return h("form", { onsubmit }, field, more, h("button.primary", "Search"));
}

export async function memories(state, render) {
  const update = (changes) => (Object.assign(state, { offset: 0 }, changes), render());
  const records = await call("records", state);
  const options = SHOWN.map((name) => h("option", { selected: name === state.show }, name));
  const show = h("select", { "aria-label": "Show", onchange: (e) => update({ show: e.target.value }) }, options);
  const offset = state.offset ?? 0;
  return [
    searchForm("Search memories", state.query, (query) => update({ query }), show),
    records.length ? records.map((record) => card(record, open(record))) : empty("Nothing here. Try showing messages."),
    h(
      "div.actions",
      offset > 0 && button("Newer", () => update({ offset: offset - PAGE })),
      !state.query && records.length === PAGE && button("Older", () => update({ offset: offset + PAGE })),
    ),
  ];
}

export async function review() {
  const seen = new Set();
  const side = (record, ...actions) =>
    h("div.side", h("p.statement", record.text), badges(record), h("div.actions", actions));
  const cases = (await call("review")).map(([record, others]) => {
    if (seen.has(record.id)) return null;
    if (record.status === "quarantined") {
      const approve = button("Approve", () => change("approve", { id: record.id }), "primary");
      return h(
        "section.case",
        h("h3", "Waiting for approval"),
        side(record, approve, button("Reject", () => reject(record), "danger")),
        others.length > 0 && h("h3", "It would affect"),
        others.map((other) => side(other)),
      );
    }
    others.forEach((other) => seen.add(other.id));
    const keep = (label, id) => button(label, () => change("resolve", { id: record.id, keep: id }));
    const sides = [record, ...others].map((each) => side(each, keep("Keep this", each.id)));
    return h("section.case", h("h3", "In dispute"), sides, h("div.actions", keep("Both are true", "both")));
  });
  return cases.length ? cases : empty("Nothing is waiting for review.");
}

export async function traces() {
  const found = await call("traces");
  return found.length ? found.map(trace) : empty("No prompt has been assembled here yet.");
}

function trace(found) {
  const table = h("table");
  const ontoggle = async () => {
    const texts = await call("texts", { ids: found.items.map((item) => item.ref) });
    const row = (item) =>
      h(
        "tr",
        h("td", item.section.replace("_", " ")),
        h("td", badge(item.outcome)),
        h("td.wide", Object.hasOwn(texts, item.ref) ? button(texts[item.ref], () => openDetail(item.ref), "link") : item.ref),
        h("td", item.why),
        h("td.number", item.tokens || ""),
      );
    fill(table, h("tr", ["Section", "Outcome", "What", "Why", "Tokens"].map((name) => h("th", name))), found.items.map(row));
  };
  const heading = `${minute(found.at)} · ${found.thread_id ?? "no thread"} · ${found.tokens} of ${found.budget} tokens`;
  return h("details.case", { ontoggle }, h("summary", heading, bar(found.spending, found.budget, String)), h("div.scroll", table));
}

export async function ask(state, render) {
  const form = searchForm("Try a query", state.query, (query) => ((state.query = query), render()));
  if (!state.query) return [form, empty("See what a query recalls, and why.")];
  const hits = await call("recall", state);
  const hit = (found) =>
    h("div.hit", card({ ...found.record, score: found.score }, open(found.record), found.text), bar(found.why, 1, percent));
  const missed = h("div");
  const explain = async (record) => {
    const why = await call("explain", { query: state.query, id: record.id });
    fill(missed, card(record, open(record)), h("p.verdict", badge(why.reason.replace("_", " "), "kind"), " ", why.detail));
  };
  const look = async (words) => {
    const byId = /^[0-9a-f]{16}$/.test(words) && [(await call("record", { id: words })).record];
    const retired = (await call("records", { show: "retired" })).filter((r) => r.text.toLowerCase().includes(words.toLowerCase()));
    const records = byId || [...retired, ...(await call("records", { query: words, show: "everything" }))];
    fill(missed, records.length ? records.slice(0, 6).map((r) => card(r, () => explain(r))) : empty("No record is like that."));
  };
  return [
    form,
    hits.length ? hits.map(hit) : empty("Nothing is recalled."),
    h("h3", "Why was a record missed?"),
    searchForm("Its words or its id", "", look),
    missed,
  ];
}
