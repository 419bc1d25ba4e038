// The queue of records that wait for a person.
//
// It is not read again after a decision: a decided case stays where it was, so that the next one's
// buttons never slide under the pointer.

import { call, useAnswer, useChange } from "../api.js";
import { html, useEffect, useRef, useState } from "../lib.js";
import { Badges, Button, Empty, Loaded, Outcome, Problem, TenantBadge, Text } from "../parts.js";
import { homeOf, openSpace, toSpaceOf, within } from "../route.js";
import { count, number } from "../words.js";
import { Approval, Dispute } from "./decisions.js";

function Case({ loaded }) {
  const [change, element] = [useChange(), useRef()];
  const [[view, setView], [decided, setDecided]] = [useState(loaded), useState(null)];
  const { record } = view;
  const disputed = record.status === "disputed";
  const subjects = disputed ? [record, ...view.rivals] : [(record.verdict === "forget" && view.target) || record];
  const onDecided = (outcome, gone, kept) => setDecided({ outcome, gone, kept, height: element.current.offsetHeight });
  useEffect(() => {
    if (![404, 409].includes(change.error?.status)) return;
    const over = (gone) => onDecided("It no longer waits for review.", gone);
    call("GET /inspection/records/{id}", { ...homeOf(record), id: record.id }).then(
      (now) => (now.record.status === record.status ? setView(now) : over(false)),
      (error) => error.status === 404 && over(true),
    );
  }, [change.error]);
  const linkTo = (each) => toSpaceOf(record, { view: "memories", record: each?.id });
  const named = (each) => html`
    <p class="quoted" key=${each.id}>
      ${decided.gone ? html`<span class="text" dir="auto">${each.text}</span>` : html`<a class="text" dir="auto" href=${linkTo(each)}>${each.text}</a>`}
      <small>${decided.kept && (decided.kept === each.id ? "Kept: record " : "Retired: record ")}${each.id}</small>
    </p>`;
  const title = disputed ? "A dispute" : record.hidden ? "A hidden record" : "A proposal";
  return html`
    <section class="case" ref=${element} style=${{ minHeight: decided?.height }}>
      <h2>${title} ${record.shared ? "in" : "for"} <a href=${linkTo(!decided && record)}><bdi>${record.space}</bdi></a> <${TenantBadge} of=${record} /></h2>
      ${decided && html`<${Outcome}>${decided.outcome}<//>${subjects.map(named)}`}
      ${!decided && !disputed && html`<${Text} text=${record.text} /><${Badges} record=${record} />`}
      ${!decided && html`<${disputed ? Dispute : Approval} view=${view} change=${change} onDecided=${onDecided} />`}
      <${Problem} error=${change.error} />
    </section>`;
}

function Place({ queue: { items, before, total, next } }) {
  const range = items.length > 0 && items.length < total && `${number(before + 1)} to ${number(before + items.length)} of `;
  return html`
    <p class="pager">
      <span role="status">${range}${count(total, "case")} when this was loaded${!items.length && ", all before this page"}</span>
      ${before > 0 && html`<a href=${within({ after: null })}>Back to the first</a>`}
      ${next && html`<a href=${within({ after: next })}>Next</a>`}
    </p>`;
}

export function Reviews({ route }) {
  const asked = { ...openSpace(), scope: null, after: route.after };
  // With no case on it, nothing can slide. Asking again then shows a new case, or a server that has stopped.
  const answer = useAnswer("GET /inspection/queue", asked, { live: false, every: (queue) => !queue?.items.length && 5 });
  const list = (queue) => html`
    ${queue.total ? html`<${Place} queue=${queue} />` : html`<${Empty}>Nothing is waiting for review.<//>`}
    ${queue.items.map((view) => html`<${Case} key=${JSON.stringify([homeOf(view.record), view.record.id, view.seen])} loaded=${view} />`)}
    ${queue.next && html`<${Place} queue=${queue} />`}`;
  return html`
    <div class="aside"><${Button} busy=${answer.busy} onClick=${answer.again}>Load the queue again<//></div>
    <${Loaded} answer=${answer}>${list}<//>`;
}

export const AllReviews = ({ route }) => html`<h1>Review</h1><${Reviews} route=${route} />`;
