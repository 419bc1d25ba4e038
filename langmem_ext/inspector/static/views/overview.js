// A space as a whole: its profile, sharing and costs, and exporting or erasing it.

import { useChange } from "../api.js";
import { html, useState } from "../lib.js";
import { Button, Counts, Dialog, Facts, Loaded, Outcome, Problem, submitting, Time } from "../parts.js";
import { go, inTenant, openSpace, within } from "../route.js";
import { count, number } from "../words.js";
import { Usage } from "./health.js";

const Section = ({ title, children }) => html`<section class="case"><h2>${title}</h2>${children}</section>`;

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/x-ndjson" }));
  Object.assign(document.createElement("a"), { href, download: `${name}.jsonl` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function Erasing({ route, onClose }) {
  const [change, [typed, setTyped], [receipt, setReceipt]] = [useChange(), useState(""), useState()];
  const confirmed = typed.trim() === route.space.trim();
  const close = () => (receipt ? go(inTenant({})) : onClose());
  const what = route.scope
    ? html`everything in the scope <bdi>${route.scope}</bdi> of <bdi>${route.space}</bdi>`
    : html`all that is stored of <bdi>${route.space}</bdi>${!route.shared && ": every scope, their threads' checkpoints, and what they wrote to shared spaces"}`;
  const erase = submitting(() => confirmed && change.run("erase", openSpace(), setReceipt));
  return html`
    <${Dialog} title=${receipt ? "Receipt" : "Erase?"} busy=${change.busy} onClose=${close}>
      ${receipt
        ? html`
          <${Outcome}>Erased. This went:<//>
          <${Counts} counts=${receipt.counts} />
          ${receipt.related.length > 0 && html`<p>These store items may be someone else's, and were left: ${receipt.related.join(", ")}</p>`}
          <div class="row"><${Button} onClick=${close}>Done<//></div>`
        : html`
          <form onSubmit=${erase}>
            <p>This removes ${what}. It cannot be undone.</p>
            <label>Type <bdi>${route.space}</bdi> to confirm <input dir="auto" value=${typed} onInput=${(event) => setTyped(event.target.value)} /></label>
            <${Problem} error=${change.error} />
            <div class="row">
              <${Button} busy=${change.busy} onClick=${close}>Cancel<//>
              <button class="danger" aria-disabled=${!confirmed || change.busy}>${change.busy ? "Erasing…" : "Erase for good"}</button>
            </div>
          </form>`}
    <//>`;
}

export function Overview({ route, overview }) {
  const [exporting, [erasing, setErasing]] = [useChange(), useState(false)];
  const value = (held) =>
    held.length
      ? held.map((record) => html`
          <div>
            <a href=${within({ record: record.id })}>${record.text}</a>
            ${record.scope && html` <small>in the scope ${record.scope}</small>`}
            ${record.upcoming && html` <small>from <${Time} at=${record.valid_from} /></small>`}
          </div>`)
      : html`<small>not known</small>`;
  const report = ({ profile, scopes, reads, members, usage, jobs_queued, jobs_failing }) => html`
    ${profile.length > 0 && html`
      <${Section} title="Profile"><${Facts} rows=${Object.fromEntries(profile.map(([field, held]) => [field, value(held)]))} /><//>`}
    <${Section} title="Who sees what">
      <${Facts} rows=${{
        Tenant: route.tenant,
        Scopes: !route.shared && (scopes.join(", ") || "none"),
        "Also reads": !route.shared && (reads.length ? reads.map((space) => html`<a href=${inTenant({ space, shared: true })}>${space}</a> `) : "no shared space"),
        Members: route.shared && (members.map(([name, access]) => `${name ?? "everyone"} (${access})`).join(", ") || "none"),
      }} />
    <//>
    <${Usage} usage=${usage} />
    <${Section} title="Queue">
      <p>${count(jobs_queued, "job is", "jobs are")} waiting. Failing: ${number(jobs_failing.length)}.</p>
      ${[...new Set(jobs_failing)].map((error) => html`<p class="problem">${error}</p>`)}
    <//>
    <${Section} title="Export or erase">
      <div class="row">
        <${Button} busy=${exporting.busy} onClick=${() => exporting.run("export", openSpace(), (text) => download(route.space, text))}>Export as JSON Lines<//>
        <${Button} tone="danger" onClick=${() => setErasing(true)}>Erase<//>
      </div>
      <${Problem} error=${exporting.error} />
    <//>`;
  return html`
    <${Loaded} answer=${overview}>${report}<//>
    ${erasing && html`<${Erasing} route=${route} onClose=${() => setErasing(false)} />`}`;
}
