// One user or shared space: its name, its scopes and its tabs.

import { useAnswer } from "../api.js";
import { html } from "../lib.js";
import { Badge, Problem, TenantBadge } from "../parts.js";
import { go, inSpace, openSpace } from "../route.js";
import { count } from "../words.js";
import { Conversations } from "./conversations.js";
import { Graph } from "./graph.js";
import { Memories } from "./memories.js";
import { Overview } from "./overview.js";
import { Prompts } from "./prompts.js";
import { Reviews } from "./review.js";
import { Try } from "./try.js";

const TABS = {
  memories: ["Memories", Memories],
  conversations: ["Conversations", Conversations],
  prompts: ["Prompts", Prompts],
  review: ["To review", Reviews],
  graph: ["Graph", Graph],
  try: ["Try a message", Try],
  overview: ["Overview", Overview],
};

export function SpaceView({ route, tenants }) {
  const overview = useAnswer("GET /inspection/overview", openSpace());
  const { scopes = [], memories, episodes, cases: waiting } = overview.data ?? {};
  const tab = Object.hasOwn(TABS, route.view) ? route.view : "memories";
  // The overview stays, because it shows the receipt once its user has been erased.
  const missing = overview.error?.status === 404 && tab !== "overview";
  const choose = (event) => go(inSpace({ scope: event.target.value, view: tab }));
  return html`
    <div class="title">
      <h1><bdi>${route.space}</bdi></h1>
      ${overview.data && html`<${TenantBadge} of=${overview.data} />`}
      ${route.shared && html`<${Badge} tone="accent">shared space<//>`}
      ${overview.data && html`<small>${count(memories, "memory", "memories")}, ${count(episodes, "message")}</small>`}
      ${(scopes.length > 0 || route.scope) && html`
        <label>Scope <select value=${route.scope ?? ""} onChange=${choose}>
          <option value="">All</option>
          ${[...new Set([...scopes, route.scope].filter(Boolean))].map((scope) => html`<option>${scope}</option>`)}
        </select></label>`}
    </div>
    <nav class="tabs" aria-label="Views of this space">
      ${Object.entries(TABS).map(([view, [title]]) => html`
        <a href=${inSpace({ view })} aria-current=${view === tab && "page"}>
          ${title} ${view === "review" && waiting > 0 && html`<${Badge} tone="warn">${waiting}<//>`}
        </a>`)}
    </nav>
    ${missing ? html`<${Problem} error=${overview.error} />` : html`<${TABS[tab][1]} route=${route} overview=${overview} tenants=${tenants} />`}`;
}
