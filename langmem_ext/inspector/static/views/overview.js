// A space as a whole: what is known by topic, its profile, sharing and costs, and exporting or erasing it.

import { useAnswer, useChange } from "../api.js";
import { html, useState } from "../lib.js";
import { Button, Counts, Dialog, Facts, Loaded, Outcome, Problem, submitting, Time } from "../parts.js";
import { go, inSpace, inTenant, openSpace, within } from "../route.js";
import { count, meaning, number } from "../words.js";
import { Usage } from "./health.js";

const Section = ({ title, children }) => html`<section class="case"><h2>${title}</h2>${children}</section>`;

function Topics({ route, scopes }) {
  const answer = useAnswer("GET /inspection/topics", openSpace());
  const line = (record) => html`<div><a href=${within({ record: record.id })}>${record.text}</a></div>`;
  const rows = (topics) => Object.fromEntries(topics.map(({ name, lines }) => [meaning("topic", name) ?? "no topic", lines.map(line)]));
  return html`
    <${Section} title="What holds now, by topic">
      <${Loaded} answer=${answer}>${(topics) => (topics.length ? html`<${Facts} rows=${rows(topics)} />` : html`<p>Nothing is known.</p>`)}<//>
      ${scopes.length > 0 && !route.scope && html`<p><small>What was said in a scope is not among these. Choose that scope above.</small></p>`}
    <//>`;
}

function download(name, file) {
  const href = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), { href, download: `${name}.jsonl` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function Erasing({ route, tenant, hasTenants, onClose }) {
  const [change, [typed, setTyped], [receipt, setReceipt]] = [useChange(), useState(""), useState()];
  const confirmed = typed.trim() === route.space.trim();
  const close = () => (receipt ? go(inTenant({})) : onClose());
  const who = html`<strong><bdi>${route.space}</bdi></strong>${tenant ? html` in the tenant <strong><bdi>${tenant}</bdi></strong>` : hasTenants && ", who is in no tenant"}`;
  const what = route.scope
    ? html`everything in the scope <bdi>${route.scope}</bdi> of ${who}. Their other scopes stay`
    : html`all that is stored of ${who}${!route.shared && ": every scope, their threads' checkpoints, and what they wrote to shared spaces"}`;
  const erase = submitting(() => confirmed && change.run("DELETE /user", openSpace(), setReceipt));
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

export function Overview({ route, overview, tenants }) {
  const [exporting, [erasing, setErasing]] = [useChange(), useState(false)];
  const tenant = tenants?.fixed ?? route.tenant;
  const save = (file) => download([tenant, route.space, route.scope && `scope ${route.scope} only`].filter(Boolean).join(" - "), file);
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
    <${Topics} route=${route} scopes=${scopes} />
    <${Section} title="Who sees what">
      <${Facts} rows=${{
        Tenant: tenant,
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
      ${route.scope
        ? html`<p class="notice">These cover only the scope <bdi>${route.scope}</bdi>. For all of the user's data, <a href=${inSpace({ view: "overview", scope: null })}>show every scope</a>.</p>`
        : scopes.length > 0 && html`<p>These cover every scope.</p>`}
      <div class="row">
        <${Button} busy=${exporting.busy} onClick=${() => exporting.run("GET /inspection/archive", openSpace(), save)}>Export${route.scope && " this scope"} as JSON Lines<//>
        <${Button} tone="danger" onClick=${() => setErasing(true)}>Erase${route.scope && " this scope"}<//>
      </div>
      <${Problem} error=${exporting.error} />
    <//>`;
  return html`
    <${Loaded} answer=${overview}>${report}<//>
    ${erasing && html`<${Erasing} route=${route} tenant=${tenant} hasTenants=${tenants?.names.length > 0} onClose=${() => setErasing(false)} />`}`;
}
