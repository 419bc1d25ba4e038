// Finding a user or a shared space, or whatever has a given id.

import { useAnswer } from "../api.js";
import { html } from "../lib.js";
import { Badge, Empty, Loaded, Pager, Search, TenantBadge } from "../parts.js";
import { pageOf, toSpaceOf, within } from "../route.js";
import { count } from "../words.js";

function Entry({ space }) {
  const view = space.memories || !space.episodes ? "memories" : "conversations";
  return html`
    <a class="card line" href=${toSpaceOf({ ...space, space: space.name }, { view })}>
      <strong><bdi>${space.name}</bdi></strong>
      <${TenantBadge} of=${space} />
      ${space.shared && html`<${Badge} tone="accent">shared space<//>`}
      ${space.to_review > 0 && html`<${Badge} tone="warn">needs review<//>`}
      <small>${count(space.memories, "memory", "memories")}, ${count(space.episodes, "message")}</small>
    </a>`;
}

function Found({ place }) {
  const link = toSpaceOf(place, { view: place.prompt ? "prompts" : "memories", record: place.record, prompt: place.prompt });
  return html`<a class="card" href=${link}>That is the id of a ${place.prompt ? "prompt" : "record"} of <bdi>${place.space}</bdi>. <${TenantBadge} of=${place} /></a>`;
}

export function Directory({ route, tenants }) {
  const answer = useAnswer("GET /inspection/spaces", { tenant_id: route.tenant, query: route.q ?? route.record, page: pageOf(route) });
  const none = route.q ?? route.record ? "No one has that name, and no record or prompt has that id. To find a thread, open its user first." : "Nothing is remembered here yet.";
  const wider = route.tenant && !tenants?.fixed && html` <a href=${within({ tenant: null })}>Look in all tenants</a>`;
  const list = ({ paging, items, located }) => html`
    ${located.map((place) => html`<${Found} place=${place} />`)}
    ${!paging.total && !located.length && html`<${Empty}>${none}${wider}<//>`}
    ${paging.total > 0 && html`<${Pager} of=${paging} noun=${["user or shared space", "users and shared spaces"]} />`}
    ${items.map((space) => html`<${Entry} key=${JSON.stringify([space.tenant, space.shared, space.name])} space=${space} />`)}`;
  return html`
    <h1>Users</h1>
    <${Search} label="A user's name, or the id of a record or a prompt" />
    <${Loaded} answer=${answer}>${list}<//>`;
}
