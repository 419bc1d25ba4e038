// Trying a message: what it recalls, and why a given record is or is not in its prompt.

import { useAnswer } from "../api.js";
import { html } from "../lib.js";
import { Badge, Bar, Card, Empty, Field, Loaded, Search } from "../parts.js";
import { openSpace, within } from "../route.js";
import { count, FINDINGS, percent } from "../words.js";

const BUDGET = 4000;
const trialOf = (route) => ({ ...openSpace(), body: { message: route.q, budget: Number(route.budget) || BUDGET } });

function Hits({ route }) {
  const answer = useAnswer("POST /inspection/trial", trialOf(route));
  const hit = ({ record, why, score, signals }) => html`
    <div class="hit" key=${record.id}>
      <${Card} record=${record} />
      <small>${why ?? `Score ${score.toFixed(2)}`}</small>
      ${score !== null && html`<${Bar} parts=${signals} total=${1} label=${percent} />`}
    </div>`;
  const list = ({ sent, others, budget }) => {
    if (!sent) return html`<${Empty}>These are the search's best hits. A score is the chance that a hit is what the message needs.<//>${others.map(hit)}`;
    return html`
      <h2>In a new thread's prompt of ${count(budget, "token")}</h2>
      ${sent.length ? sent.map(hit) : html`<${Empty}>Nothing would be sent.<//>`}
      ${others.length > 0 && html`<details><summary>Found by the search, but not sent (${others.length})</summary>${others.map(hit)}</details>`}`;
  };
  return html`<${Loaded} answer=${answer}>${list}<//>`;
}

function Verdict({ route, id }) {
  const answer = useAnswer("POST /inspection/records/{id}/trial", { ...trialOf(route), id });
  return html`<${Loaded} answer=${answer}>${(why) => html`<p class="notice verdict"><${Badge}>${FINDINGS[why.reason]}<//> ${why.detail}</p>`}<//>`;
}

function Missed({ route }) {
  const answer = useAnswer("GET /inspection/records", { ...openSpace(), query: route.missed, show: "everything" });
  const verdict = (record) =>
    record.scope && record.scope !== route.scope
      ? html`<p class="notice verdict">It is read only in the scope <bdi>${record.scope}</bdi>. Choose that scope above.</p>`
      : html`<${Verdict} route=${route} id=${record.id} />`;
  const entry = (record) => html`
    <${Card} key=${record.id} record=${record} href=${within({ why: record.id })} />
    ${route.why === record.id && verdict(record)}`;
  const list = ({ items, paging: { total } }) => html`
    <${Empty}>${total > items.length && `These are the first ${items.length} of ${total}. `}${total ? "Choose one." : "No record is like that."}<//>
    ${items.map(entry)}`;
  return html`<${Loaded} answer=${answer}>${list}<//>`;
}

export function Try({ route, overview }) {
  return html`
    <${Search} label="A message from the user">
      ${!route.shared && html`<label>Budget in tokens <${Field} name="budget" type="number" min="1" max="2000000" placeholder=${BUDGET} /></label>`}
    <//>
    ${overview.data?.scopes.length > 0 && !route.scope && html`
      <p class="notice">This tries a run with no scope, which reads none of the scopes. To try one of them, choose it above.</p>`}
    ${!route.q && html`<${Empty}>See what a message recalls, and why. Nothing is stored.<//>`}
    ${route.q && html`
      <${Hits} route=${route} />
      <h2>Would a given record be in its prompt?</h2>
      <${Search} label="The record's words or id" name="missed" />
      ${route.missed && html`<${Missed} route=${route} />`}`}`;
}
