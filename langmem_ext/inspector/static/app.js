// The frame: the list of spaces, and the tabs.

import { call, selected } from "./api.js";
import { closeDetail } from "./detail.js";
import { $, badge, empty, fill, h, toast } from "./dom.js";
import { graph } from "./graph.js";
import { ask, memories, review, traces } from "./views.js";

const VIEWS = { Memories: memories, Review: review, Graph: graph, Traces: traces, Ask: ask };
const LISTED = 200;
let spaces = [];
let tab = "Memories";
let remembered = {};
let renders = 0;

const count = (n, one, many) => `${n}\u00a0${n === 1 ? one : many}`;
const isSelected = (space) => space.name === selected.space && space.shared === selected.shared;

function select(space) {
  Object.assign(selected, { space: space.name, shared: space.shared });
  remembered = {};
  closeDetail();
}

function listSpaces() {
  const wanted = $("space-filter").value.toLowerCase();
  const matching = spaces.filter((space) => space.name.toLowerCase().includes(wanted));
  const entry = (space) =>
    h(
      "button",
      { "aria-current": isSelected(space), onclick: () => (select(space), render()) },
      h("span.name", space.name),
      h("small", space.shared && "shared · ", count(space.memories, "memory", "memories"), " · ", count(space.episodes, "message", "messages")),
      space.to_review > 0 && badge(`${space.to_review} to review`, "disputed"),
    );
  const hidden = matching.length - LISTED;
  fill($("spaces"), matching.slice(0, LISTED).map(entry), hidden > 0 && empty(`${hidden} more`));
}

async function render() {
  listSpaces();
  const space = spaces.find(isSelected);
  if (!space) return fill($("view"), empty("Nothing is remembered yet."));
  fill($("title"), space.name);
  const tabs = Object.keys(VIEWS).map((name) =>
    h(
      "button",
      { "aria-current": name === tab, onclick: () => ((tab = name), closeDetail(), render()) },
      name,
      name === "Review" && space.to_review > 0 && badge(space.to_review, "disputed"),
    ),
  );
  fill($("tabs"), tabs);
  const mine = ++renders;
  const view = await VIEWS[tab]((remembered[tab] ??= {}), render);
  if (mine !== renders) return; // A slower answer must not cover a newer one.
  const typing = document.activeElement?.closest("#view form");
  fill($("view"), view);
  if (typing) $("view").querySelector("input").focus();
}

async function load() {
  spaces = await call("spaces");
  if (spaces.length && !spaces.some(isSelected)) select(spaces[0]);
  await render();
}

addEventListener("changed", load);
addEventListener("unhandledrejection", (event) => toast(event.reason.message));
addEventListener("keydown", (event) => event.key === "Escape" && closeDetail());
$("space-filter").addEventListener("input", listSpaces);
load().catch((error) => fill($("view"), empty(error.message)));
