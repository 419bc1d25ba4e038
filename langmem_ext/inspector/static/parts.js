// The pieces that views are built from.

import { html, refresh, useEffect, useLayoutEffect, useRef, useState } from "./lib.js";
import { go, here, within } from "./route.js";
import { COUNTED, count, moment, number, standing, term } from "./words.js";

export const Time = ({ at }) => html`<time datetime=${at} title=${at}>${moment(at)}</time>`;
export const Badge = ({ tone = "", children }) => html`<span class="badge ${tone}">${children}</span>`;
export const TenantBadge = ({ of: { tenant } }) => tenant && html`<${Badge} tone="accent">tenant <bdi>${tenant}</bdi><//>`;
export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;
export const Problem = ({ error }) => error && html`<p class="problem" role="alert">${error.message}</p>`;
export const submitting = (handle) => (event) => (event.preventDefault(), handle(new FormData(event.target)));

// A busy button keeps the focus, which a disabled one would lose. A double click counts once.
export function Button({ onClick, busy, tone = "", children }) {
  const click = (event) => !busy && event.detail < 2 && onClick();
  return html`<button type="button" class=${tone} aria-disabled=${busy} onClick=${click}>${children}</button>`;
}

// Stored text, in its own direction. Long text scrolls, so that what follows it stays in view.
export function Text({ text, long = text.length > 400 || text.split("\n").length > 8 }) {
  return html`<p class="text" dir="auto" tabindex=${long ? 0 : null}>${text}</p>`;
}

// Shows an answer once it is there: until then that it is loading, or else why it failed.
export function Loaded({ answer: { data, error, busy, again }, children }) {
  if (data !== undefined) return html`<div aria-busy=${busy}>${children(data)}</div>`;
  if (!error) return html`<p class="empty loading" role="status">Loading…</p>`;
  return html`<${Problem} error=${error} /><${Button} busy=${busy} onClick=${again}>Try again<//>`;
}

// An input that starts with what the address has under its name.
export function Field({ name, ...attributes }) {
  const [asked, field] = [here()[name] ?? "", useRef()];
  useLayoutEffect(() => void (field.current.value = asked), [asked]);
  return html`<input ref=${field} name=${name} ...${attributes} />`;
}

// Searching for the same thing again asks the server again.
export function Search({ label, name = "q", children }) {
  const search = submitting((form) => {
    const link = within({ ...Object.fromEntries(form), page: null });
    return link === within({}) ? refresh() : go(link);
  });
  return html`
    <form class="row" role="search" aria-label=${label} onSubmit=${search}>
      <${Field} name=${name} type="search" dir="auto" aria-label=${label} placeholder=${label} />
      ${children}
      <button class="primary">Search</button>
    </form>`;
}

export function Choice({ label, name, options }) {
  const chosen = here()[name] ?? "";
  return html`
    <select name=${name} aria-label=${label} value=${chosen} onChange=${(event) => event.target.form.requestSubmit()}>
      ${Object.entries(options).map(([value, words]) => html`<option value=${value}>${words}</option>`)}
    </select>`;
}

export function Pager({ of: { page, pages, size, total }, noun }) {
  const range = pages > 1 && `${number((page - 1) * size + 1)} to ${number(Math.min(page * size, total))} of `;
  const step = (to, label) => to >= 1 && to <= pages && html`<a key=${label} href=${within({ page: to })}>${label}</a>`;
  return html`
    <p class="pager"><span role="status">${range}${count(total, ...noun)}</span>${step(page - 1, "Previous")}${step(page + 1, "Next")}</p>`;
}

export function Badges({ record }) {
  const { kind, source, author, status, scope, shared, pinned, verdict } = record;
  return html`
    <span class="badges">
      <${Badge}>${verdict === "forget" ? "request" : term(kind)}<//>
      <${Badge} tone=${source}>from ${term(source)}${author && html`, <bdi>${author}</bdi>`}<//>
      ${shared && html`<${Badge} tone="warn">shared in <bdi>${record.space}</bdi><//>`}
      ${scope && html`<${Badge}>scope <bdi>${scope}</bdi><//>`}
      ${pinned && html`<${Badge} tone="accent">pinned<//>`}
      ${status !== "active" && html`<${Badge} tone=${status}>${standing(record)}<//>`}
      ${status === "active" && record.valid_to && html`<${Badge} tone="warn">${kind === "episode" ? "outdated" : "will end"}<//>`}
      ${record.upcoming && html`<${Badge} tone="warn">not true until this date<//>`}
      ${record.alike && html`<${Badge}>similar meaning<//>`}
      <${Time} at=${record.valid_from} />
    </span>`;
}

export function Card({ record, href = within({ record: record.id }) }) {
  return html`
    <a class="card" href=${href} aria-current=${here().record === record.id}>
      <span class="text" dir="auto">${record.text}</span>
      <${Badges} record=${record} />
    </a>`;
}

export const Cards = ({ records }) => records.map((record) => html`<${Card} key=${record.id} record=${record} />`);

// What a message has hidden, and which of its own words no prompt gets.
export function Hiding({ of: { hid, withheld } }) {
  return html`
    ${hid.map((record) => html`<p class="learned">It hid: <a href=${within({ record: record.id })}><bdi>${record.text}</bdi></a></p>`)}
    ${withheld.map((words) => html`<p class="learned">Kept out of prompts: <bdi>${words}</bdi></p>`)}`;
}

export function Facts({ rows }) {
  const given = Object.entries(rows).filter(([, value]) => value || value === 0);
  return html`<dl>${given.map(([name, value]) => html`<dt>${name}</dt><dd><bdi>${value}</bdi></dd>`)}</dl>`;
}

export function Counts({ counts }) {
  const some = Object.entries(counts).filter(([, n]) => n);
  return some.length ? html`<ul>${some.map(([name, n]) => html`<li>${count(n, ...COUNTED[name])}</li>`)}</ul>` : html`<p>Nothing.</p>`;
}

// A stacked bar of { name: amount } out of `total`, with its legend.
export function Bar({ parts, total, label = number }) {
  const entries = Object.entries(parts).filter(([, amount]) => amount / total >= 0.005);
  return html`
    <span class="bar" aria-hidden="true">
      ${entries.map(([name, amount]) => html`<span class="tone-${name}" style=${{ width: `${(100 * amount) / total}%` }} />`)}
    </span>
    <span class="legend">${entries.map(([name, amount]) => html`<span><i class="tone-${name}" />${term(name)} ${label(amount)}</span>`)}</span>`;
}

// Takes the focus when it appears, so that a keyboard or a screen reader is where the news is.
export function Outcome({ children }) {
  const element = useRef();
  useEffect(() => element.current.focus({ preventScroll: true }), []);
  return html`<p class="outcome" role="status" tabindex="-1" ref=${element}>${children}</p>`;
}

// While it is `busy` it cannot be closed, since that would not stop the work, and would hide its end.
export function Dialog({ title, busy, onClose, children }) {
  const element = useRef();
  const [opener] = useState(document.activeElement);
  useLayoutEffect(() => (element.current.showModal(), () => setTimeout(() => opener.isConnected && opener.focus())), []);
  const closed = () => (busy ? element.current.showModal() : onClose());
  return html`
    <dialog ref=${element} aria-label=${title} onClose=${closed} onKeyDown=${(event) => event.stopPropagation()}>
      <h2>${title}</h2>
      ${children}
    </dialog>`;
}
