// Deciding about a record: what each choice would do, and the buttons that make it.

import { useAnswer, useChange } from "../api.js";
import { html, useState } from "../lib.js";
import { Badges, Button, Counts, Dialog, Loaded, Outcome, Problem, Text } from "../parts.js";
import { homeOf } from "../route.js";
import { number, WAITS } from "../words.js";

const EFFECTS = { replaces: "replace", ends: "end", disputes: "put in dispute" };
const TAKEN = {
  removed: "This will be removed",
  redacted: "These will lose the words that repeat it",
  related: "These only resemble it, and stay",
};

// The arguments of a change, which fails if the record is no longer as it is shown.
export const about = ({ record, seen }) => ({ ...homeOf(record), id: record.id, seen });
export const deciding = (action) => `POST /inspection/records/{id}/${action}`;
const Quoted = ({ record }) => html`
  <div class="quoted">
    <${Text} text=${record.text} />
    ${record.left && record.left !== record.text && html`<small>will become</small><${Text} text=${record.left} />`}
    <${Badges} record=${record} />
  </div>`;

export function Effects({ verb, rehearsal: { effects, becomes, refusal } }) {
  if (refusal) return html`<p class="notice">${verb} is not possible: ${refusal}</p>`;
  if (effects.length) return effects.map(({ effect, record }) => html`<p>${verb} will <strong>${EFFECTS[effect]}</strong>:</p><${Quoted} record=${record} />`);
  if (becomes === "superseded") return html`<p>${verb} will only add it to the history, because a later value holds.</p>`;
  return html`<p>${verb} will change no other record.</p>`;
}

// Shows what forgetting `record` would take, does it by `endpoint`, and shows the receipt.
export function Forgetting({ record, endpoint, args, onClose }) {
  const preview = useAnswer("GET /inspection/records/{id}/forgetting", { ...homeOf(record), id: record.id }, { live: false });
  const [change, [receipt, setReceipt]] = [useChange(), useState()];
  const [close, stale] = [() => onClose(Boolean(receipt)), change.error?.status === 409];
  const lists = (taken, shown = Object.keys(TAKEN)) =>
    shown.filter((name) => taken[name].total).map((name) => html`
      <h3>${TAKEN[name]} (${number(taken[name].total)})</h3>
      ${taken[name].items.map((each) => html`<${Quoted} record=${each} />`)}
      ${taken[name].total > taken[name].items.length && html`<p>Only the first ${taken[name].items.length} are listed.</p>`}`);
  const forget = () => change.run(endpoint, args, (result) => setReceipt(result.counts ?? preview.data.counts));
  return html`
    <${Dialog} title=${receipt ? "Receipt" : "Forget this?"} busy=${change.busy} onClose=${close}>
      <div class="scroll" role="region" aria-label="What it takes" tabindex="0">
        ${receipt
          ? html`<${Outcome}>It is forgotten. This went:<//><${Counts} counts=${receipt} />${lists(preview.data, ["related"])}`
          : html`<${Loaded} answer=${preview}>${(taken) => html`<p>This cannot be undone.</p>${lists(taken)}`}<//>`}
      </div>
      <${Problem} error=${change.error} />
      <div class="row">
        <${Button} busy=${change.busy} onClick=${close}>${receipt ? "Done" : stale ? "Look again" : "Cancel"}<//>
        ${!receipt && !stale && preview.data && html`<${Button} tone="danger" busy=${change.busy} onClick=${forget}>Forget for good<//>`}
      </div>
    <//>`;
}

// For a quarantined record. `onDecided` is told what was done, and whether the record is gone.
export function Approval({ view, change, onDecided }) {
  const [asking, setAsking] = useState(null);
  const { record, target, approving } = view;
  const hidden = view.waits === "hidden";
  const decide = (action, outcome) => () => (setAsking(null), change.run(deciding(action), about(view), () => onDecided(outcome, action === "reject")));
  const approve = approving || !target ? decide("approve", "Approved.") : () => setAsking({ forget: target, args: about(view) });
  const closed = (done) => (setAsking(null), done && onDecided("Approved, and forgotten.", true));
  return html`
    <p class="notice">${WAITS[view.waits]}</p>
    ${approving && html`<${Effects} verb="Approving" rehearsal=${approving} />`}
    ${record.verdict === "forget" && target && html`<p>Approving will <strong>forget</strong>:</p><${Quoted} record=${target} />`}
    ${hidden && target && html`<p>It was hidden by this message:</p><${Quoted} record=${target} />`}
    <div class="row">
      ${!approving?.refusal && html`<${Button} tone="primary" busy=${change.busy} onClick=${approve}>Approve<//>`}
      <${Button} tone="danger" busy=${change.busy} onClick=${() => setAsking({ reject: true })}>Reject<//>
    </div>
    ${asking?.forget && html`<${Forgetting} record=${asking.forget} endpoint=${deciding("approve")} args=${asking.args} onClose=${closed} />`}
    ${asking?.reject && html`
      <${Dialog} title="Reject this?" onClose=${() => setAsking(null)}>
        <p>${hidden ? "It is forgotten for good, and its words are cut from the messages that hold them." : "The proposal is removed for good. Nothing else changes."}</p>
        <div class="row">
          <${Button} onClick=${() => setAsking(null)}>Cancel<//>
          <${Button} tone="danger" onClick=${decide("reject", "Rejected.")}>Reject for good<//>
        </div>
      <//>`}`;
}

export function Dispute({ view, change, onDecided }) {
  const keep = (id, outcome) => () => change.run(deciding("resolve"), { ...about(view), body: { keep: id } }, () => onDecided(outcome, false, id !== "both" && id));
  return html`
    <p class="notice">These are at odds, so prompts show them all and tell the agent to ask. Keeping one retires the rest.</p>
    ${[view.record, ...view.rivals].map((side) => html`
      <div class="side" key=${side.id}>
        <${Quoted} record=${side} />
        <${Button} busy=${change.busy} onClick=${keep(side.id, "Settled: one was kept.")}>Keep this<//>
      </div>`)}
    <div class="row"><${Button} busy=${change.busy} onClick=${keep("both", "Settled: all of them hold.")}>They are all true<//></div>`;
}
