// One record, beside the open view: where it came from, its past, and the ways to correct it.

import { useAnswer, useChange, useDraft } from "../api.js";
import { html, useEffect, useEvent, useLayoutEffect, useRef, useState } from "../lib.js";
import { Badges, Button, Facts, Hiding, Loaded, Outcome, Problem, submitting, Text, Time } from "../parts.js";
import { go, openSpace, toSpaceOf, within } from "../route.js";
import { term } from "../words.js";
import { about, Approval, deciding, Dispute, Effects, Forgetting } from "./decisions.js";
import { Sentences } from "./sentences.js";

const PARTS = ["Subject", "Relation", "Object"];
const close = () => go(within({ record: null }));
const inThread = (message) => toSpaceOf(message, { view: "conversations", thread: message.thread_id, message: message.id });

function Editing({ view, draft, setDraft, change, onSaved }) {
  const field = useRef();
  useEffect(() => field.current.focus(), []);
  const stale = draft.seen !== view.seen;
  // Until one of its parts is typed in, the relation is left to follow the text.
  const parts = draft.triple ?? view.record.triple ?? ["", "", ""];
  const triple = draft.triple && (parts.some((part) => part.trim()) ? parts : []);
  const part = (name, n) => html`
    <label>${name} <input dir="auto" required=${triple?.length > 0} value=${parts[n]} onInput=${(e) => setDraft({ ...draft, triple: parts.with(n, e.target.value) })} /></label>`;
  const save = submitting(() => change.run("PATCH /records/{id}", { ...about(view), body: { text: draft.text, triple } }, onSaved));
  return html`
    <form onSubmit=${save}>
      <textarea ref=${field} rows="6" dir="auto" aria-label="Text" value=${draft.text} onInput=${(e) => setDraft({ ...draft, text: e.target.value })} />
      ${!["episode", "summary"].includes(view.record.kind) && html`
        <fieldset>
          <legend>In the graph</legend>
          ${PARTS.map(part)}
          <small>Left alone, it follows the text, or is removed if the text may now say otherwise. Empty all three to remove it.</small>
        </fieldset>`}
      ${stale && html`<p class="notice">It has changed since you began. It now reads:</p><${Text} text=${view.record.text} />`}
      <div class="row">
        <button class="primary" aria-disabled=${change.busy}>${stale ? "Save over it" : "Save"}</button>
        <${Button} onClick=${() => setDraft(null)}>Discard<//>
      </div>
    </form>`;
}

function Actions({ view, change, onEdit, onForget, onDone }) {
  const { record, editable, restoring } = view;
  const undoes = record.verdict === "version";
  const pin = () => change.run("PATCH /records/{id}", { ...about(view), body: { pinned: !record.pinned } });
  const restored = (now) => (undoes ? go(within({ record: now.id })) : onDone("Restored."));
  return html`
    <div class="row">
      ${editable && html`<${Button} onClick=${onEdit}>Edit<//>`}
      ${editable && record.status !== "quarantined" && html`<${Button} busy=${change.busy} onClick=${pin}>${record.pinned ? "Unpin" : "Pin"}<//>`}
      ${restoring && !restoring.refusal && html`
        <${Button} busy=${change.busy} onClick=${() => change.run(deciding("restore"), about(view), restored)}>${undoes ? "Restore this wording" : "Restore"}<//>`}
      ${record.status !== "quarantined" && html`<${Button} tone="danger" onClick=${onForget}>Forget<//>`}
    </div>`;
}

function Past({ view: { record, sources, history, audit } }) {
  const facts = {
    Key: record.key, Relation: record.triple?.join(" → "), "Recalled by": record.cues.join("; "),
    Confidence: `${Math.round(100 * record.confidence)}%`, Stored: html`<${Time} at=${record.recorded_at} />`,
    Due: record.due_at && html`<${Time} at=${record.due_at} />`, Expires: record.expires_at && html`<${Time} at=${record.expires_at} />`,
    Metadata: Object.keys(record.metadata).length > 0 && JSON.stringify(record.metadata), Id: record.id,
  };
  const step = (each) => html`
    <li aria-current=${each.id === record.id}>
      <a class="text" dir="auto" href=${within({ record: each.id })}>${each.text}</a>
      <small>
        ${each.verdict === "version" ? html`Its wording until ` : html`${each.upcoming ? "still to come" : term(each.status)}, from <${Time} at=${each.valid_from} />${each.valid_to && " to "}`}
        ${each.valid_to && html`<${Time} at=${each.valid_to} />`}
      </small>
    </li>`;
  const messages = record.kind === "episode" ? [record] : sources.filter((each) => each.kind === "episode");
  return html`
    ${record.quote && html`<h3>Learned from these words</h3><blockquote dir="auto">${record.quote}</blockquote>`}
    ${messages.filter((each) => each.thread_id).map((each) => html`<p><a href=${inThread(each)}>Read it in thread <bdi>${each.thread_id}</bdi></a></p>`)}
    ${history.length > 1 && html`<h3>History</h3><ol class="timeline">${history.map(step)}</ol>`}
    <${Facts} rows=${facts} />
    ${audit.length > 0 && html`<h3>Changes</h3>`}
    ${audit.map((event) => html`<p><small><${Time} at=${event.at} />: ${event.reason}, by <bdi>${term(event.actor)}</bdi>.</small></p>`)}`;
}

export function RecordPanel({ route }) {
  const [forgetting, setForgetting] = useState(null);
  const [outcome, setOutcome] = useState(null);
  const answer = useAnswer("GET /inspection/records/{id}", { ...openSpace(), id: route.record });
  const [draft, setDraft] = useDraft("edit", route.tenant, route.record);
  const [change, element] = [useChange(), useRef()];
  useEvent("keydown", (event) => event.key === "Escape" && !draft && close());
  useLayoutEffect(() => {
    const opener = document.activeElement;
    element.current.focus();
    return () => opener.isConnected && opener.focus();
  }, []);
  const onDecided = (words, gone) => (gone ? close() : setOutcome(words));
  const show = (view) => {
    const { record, restoring } = view;
    const forget = () => setForgetting({ record, args: about(view) });
    const edit = () => setDraft({ text: record.text, seen: view.seen });
    const saved = (now) => (setDraft(null), setOutcome(record.triple && !now.triple ? "Saved. Its relation was removed from the graph." : "Saved."));
    return html`
      <${Badges} record=${record} />
      ${record.shared && !route.shared && html`
        <p class="notice">
          This is not the user's own. It belongs to the shared space${" "}
          <a href=${toSpaceOf(record, { record: record.id })}><bdi>${record.space}</bdi></a>, and a change affects all who read that.
        </p>`}
      ${draft
        ? html`<${Editing} view=${view} draft=${draft} setDraft=${setDraft} change=${change} onSaved=${saved} />`
        : html`
          <${Actions} view=${view} change=${change} onEdit=${edit} onForget=${forget} onDone=${setOutcome} />
          <${Text} text=${record.text} />
          <${Hiding} of=${view} />
          ${record.status === "quarantined" && html`<${Approval} view=${view} change=${change} onDecided=${onDecided} />`}
          ${record.status === "disputed" && html`<${Dispute} view=${view} change=${change} onDecided=${onDecided} />`}
          ${restoring?.effects?.length > 0 && html`<${Effects} verb="Restoring" rehearsal=${restoring} />`}
          <${Sentences} record=${record} />`}
      <${Past} view=${view} />`;
  };
  return html`
    <aside ref=${element} aria-label="Record" tabindex="-1">
      <div class="title"><h2>Record</h2><${Button} onClick=${close}>Close<//></div>
      <${Problem} error=${change.error} />
      ${outcome && !draft && !change.busy && !change.error && html`<${Outcome}>${outcome}<//>`}
      <${Loaded} answer=${answer}>${show}<//>
      ${forgetting && html`<${Forgetting} ...${forgetting} endpoint="DELETE /records/{id}" onClose=${(done) => (done ? close() : setForgetting(null))} />`}
    </aside>`;
}
