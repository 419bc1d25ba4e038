// Trying a message: what it recalls, and why a given record is or is not in its prompt.

import { useAnswer } from "../api.js";
import { html } from "../lib.js";
import { Badge, Bar, Card, Empty, Loaded, Search } from "../parts.js";
import { openSpace, within } from "../route.js";
import { term } from "../words.js";

const ON_TOPIC = 0.2;
const percent = (share) => `${Math.round(100 * share)}%`;

function Hits({ query }) {
  const answer = useAnswer("try", { ...openSpace(), query });
  const hit = (found) => html`
    <div class="hit" key=${found.id}>
      <${Card} record=${found} />
      <small>Score ${found.score.toFixed(2)}, for:</small>
      <${Bar} parts=${found.why} total=${1} label=${percent} />
    </div>`;
  const list = (hits) => {
    const [good, weak] = [true, false].map((side) => hits.filter(({ score }) => score >= ON_TOPIC === side));
    return html`
      ${good.length ? good.map(hit) : html`<${Empty}>Nothing in memory is on topic.<//>`}
      ${weak.length > 0 && html`<details><summary>Weak matches (${weak.length})</summary>${weak.map(hit)}</details>`}`;
  };
  return html`<${Loaded} answer=${answer}>${list}<//>`;
}

function Verdict({ query, id }) {
  const answer = useAnswer("why", { ...openSpace(), query, id });
  return html`<${Loaded} answer=${answer}>${(why) => html`<p class="notice verdict"><${Badge}>${term(why.reason)}<//> ${why.detail}</p>`}<//>`;
}

function Missed({ route }) {
  const answer = useAnswer("find", { ...openSpace(), query: route.missed, show: "everything" });
  const entry = (record) => html`
    <${Card} key=${record.id} record=${record} href=${within({ why: record.id })} />
    ${route.why === record.id && html`<${Verdict} query=${route.q} id=${record.id} />`}`;
  const list = ({ items, total }) => html`
    <${Empty}>${total > items.length && `These are the first ${items.length} of ${total}. `}${total ? "Choose one." : "No record is like that."}<//>
    ${items.map(entry)}`;
  return html`<${Loaded} answer=${answer}>${list}<//>`;
}

export function Try({ route }) {
  return html`
    <${Search} label="A message from the user" />
    ${!route.q && html`<${Empty}>See what a message recalls, and why. Nothing is stored.<//>`}
    ${route.q && html`
      <${Hits} query=${route.q} />
      <h2>Would a given record be in its prompt?</h2>
      <${Search} label="The record's words or id" name="missed" />
      ${route.missed && html`<${Missed} route=${route} />`}`}`;
}
