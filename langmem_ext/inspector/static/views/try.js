// Trying a message: what it recalls, and why a given record is or is not in its prompt.

import { useAnswer } from "../api.js";
import { html } from "../lib.js";
import { Badge, Bar, Card, Empty, Loaded, Search } from "../parts.js";
import { openSpace, within } from "../route.js";
import { count, term } from "../words.js";

const percent = (share) => `${Math.round(100 * share)}%`;

function Hits({ query }) {
  const answer = useAnswer("try", { ...openSpace(), query });
  const hit = (found) => html`
    <div class="hit" key=${found.id}>
      <${Card} record=${found} />
      <small>${found.why ?? `Score ${found.score.toFixed(2)}`}</small>
      ${found.signals && html`<${Bar} parts=${found.signals} total=${1} label=${percent} />`}
    </div>`;
  const list = ({ sent, others, budget }) => {
    if (!sent) return html`<${Empty}>These are the search's best hits. A score is the chance that a hit is what the message needs.<//>${others.map(hit)}`;
    return html`
      <h2>In a new thread's prompt of ${count(budget, "token")}</h2>
      ${sent.length ? sent.map(hit) : html`<${Empty}>Nothing is pinned, and nothing is on topic.<//>`}
      ${others.length > 0 && html`<details><summary>Found by the search, but not sent (${others.length})</summary>${others.map(hit)}</details>`}`;
  };
  return html`<${Loaded} answer=${answer}>${list}<//>`;
}

function Verdict({ query, id }) {
  const answer = useAnswer("why", { ...openSpace(), query, id });
  return html`<${Loaded} answer=${answer}>${(why) => html`<p class="notice verdict"><${Badge}>${term(why.reason)}<//> ${why.detail}</p>`}<//>`;
}

function Missed({ route }) {
  const answer = useAnswer("find", { ...openSpace(), query: route.missed, show: "everything" });
  const verdict = (record) =>
    record.scope && record.scope !== route.scope
      ? html`<p class="notice verdict">It is read only in the scope <bdi>${record.scope}</bdi>. Choose that scope above.</p>`
      : html`<${Verdict} query=${route.q} id=${record.id} />`;
  const entry = (record) => html`
    <${Card} key=${record.id} record=${record} href=${within({ why: record.id })} />
    ${route.why === record.id && verdict(record)}`;
  const list = ({ items, total }) => html`
    <${Empty}>${total > items.length && `These are the first ${items.length} of ${total}. `}${total ? "Choose one." : "No record is like that."}<//>
    ${items.map(entry)}`;
  return html`<${Loaded} answer=${answer}>${list}<//>`;
}

export function Try({ route, overview }) {
  return html`
    <${Search} label="A message from the user" />
    ${overview.data?.scopes.length > 0 && !route.scope && html`
      <p class="notice">This tries a run with no scope, which reads none of the scopes. To try one of them, choose it above.</p>`}
    ${!route.q && html`<${Empty}>See what a message recalls, and why. Nothing is stored.<//>`}
    ${route.q && html`
      <${Hits} query=${route.q} />
      <h2>Would a given record be in its prompt?</h2>
      <${Search} label="The record's words or id" name="missed" />
      ${route.missed && html`<${Missed} route=${route} />`}`}`;
}
