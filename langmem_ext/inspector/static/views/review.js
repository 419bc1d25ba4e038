// The queue of records that wait for a person.
//
// It is not read again after a decision: a decided case stays where it was, so that the next one's
// buttons never slide under the pointer.

import { call, useAnswer, useChange } from "../api.js";
import { html, useEffect, useRef, useState } from "../lib.js";
import { Badges, Button, Empty, Loaded, Outcome, Pager, Problem, Text } from "../parts.js";
import { homeOf, inTenant, pageOf } from "../route.js";
import { Approval, Dispute } from "./decisions.js";

function Case({ loaded }) {
  const [change, element] = [useChange(), useRef()];
  const [[view, setView], [decided, setDecided]] = [useState(loaded), useState(null)];
  const { record } = view;
  const onDecided = (outcome) => setDecided({ outcome, height: element.current.offsetHeight });
  const disputed = record.status === "disputed";
  useEffect(() => {
    if (![404, 409].includes(change.error?.status)) return;
    const gone = () => onDecided("It no longer waits for review.");
    call("inspect", { ...homeOf(record), id: record.id }).then(
      (now) => (now.record.status === record.status ? setView(now) : gone()),
      (error) => error.status === 404 && gone(),
    );
  }, [change.error]);
  const link = inTenant({ ...homeOf(record), view: "memories", record: !decided && record.id });
  return html`
    <section class="case" ref=${element} style=${{ minHeight: decided?.height }}>
      <h2>${disputed ? "A dispute" : "A proposal"} ${record.shared ? "in" : "for"} <a href=${link}><bdi>${record.space}</bdi></a></h2>
      ${decided && html`<${Outcome}>${decided.outcome}<//>`}
      ${!decided && !disputed && html`<${Text} text=${record.text} /><${Badges} record=${record} />`}
      ${!decided && html`<${disputed ? Dispute : Approval} view=${view} change=${change} onDecided=${onDecided} />`}
      <${Problem} error=${change.error} />
    </section>`;
}

export function Reviews({ route }) {
  const asked = { tenant: route.tenant, space: route.space, shared: route.shared, page: pageOf(route) };
  const answer = useAnswer("queue", asked, { live: false });
  const list = (page) => html`
    ${page.total ? html`<${Pager} of=${page} noun=${["case when this was loaded", "cases when this was loaded"]} />` : html`<${Empty}>Nothing is waiting for review.<//>`}
    ${page.items.map((view) => html`<${Case} key=${`${view.record.id} ${view.seen}`} loaded=${view} />`)}`;
  return html`
    <div class="aside"><${Button} busy=${answer.busy} onClick=${answer.again}>Load the queue again<//></div>
    <${Loaded} answer=${answer}>${list}<//>`;
}

export const AllReviews = ({ route }) => html`<h1>Review</h1><${Reviews} route=${route} />`;
