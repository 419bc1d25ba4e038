// Finding a user or a shared space, or whatever has a given id.

import { useAnswer } from "../api.js";
import { html } from "../lib.js";
import { Badge, Empty, Loaded, Pager, Search } from "../parts.js";
import { inTenant, pageOf } from "../route.js";
import { count } from "../words.js";

function Entry({ space }) {
  const view = space.memories || !space.episodes ? "memories" : "conversations";
  return html`
    <a class="card line" href=${inTenant({ space: space.name, shared: space.shared, view })}>
      <strong><bdi>${space.name}</bdi></strong>
      ${space.shared && html`<${Badge} tone="accent">shared space<//>`}
      ${space.to_review > 0 && html`<${Badge} tone="warn">needs review<//>`}
      <small>${count(space.memories, "memory", "memories")}, ${count(space.episodes, "message")}</small>
    </a>`;
}

function Found({ place }) {
  const link = inTenant({ ...place, view: place.prompt ? "prompts" : "memories" });
  return html`<a class="card" href=${link}>That is the id of a ${place.prompt ? "prompt" : "record"} of <bdi>${place.space}</bdi>.</a>`;
}

export function Directory({ route }) {
  const answer = useAnswer("directory", { tenant: route.tenant, query: route.q ?? route.record, page: pageOf(route) });
  const list = (page) => {
    if (page.found && !page.total) return html`<${Found} place=${page.found} />`;
    if (!page.total) return html`<${Empty}>${route.q ?? route.record ? "No one has that name, and no record or prompt has that id. To find a thread, open its user first." : "Nothing is remembered here yet."}<//>`;
    return html`
      <${Pager} of=${page} noun=${["user or shared space", "users and shared spaces"]} />
      ${page.items.map((space) => html`<${Entry} key=${`${space.shared} ${space.name}`} space=${space} />`)}`;
  };
  return html`
    <h1>Users</h1>
    <${Search} label="A user's name, or the id of a record or a prompt" />
    <${Loaded} answer=${answer}>${list}<//>`;
}
