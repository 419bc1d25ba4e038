// Searching a space's records, and adding one.

import { useAnswer, useChange, useDraft } from "../api.js";
import { html, useEffect, useRef } from "../lib.js";
import { Button, Cards, Choice, Empty, Loaded, Pager, Problem, Search, submitting } from "../parts.js";
import { go, inSpace, openSpace, pageOf, within } from "../route.js";
import { count } from "../words.js";

const SHOWN = { "": "Current memories", messages: "Messages", retired: "Retired", waiting: "To review", everything: "Everything" };
const KINDS = ["fact", "preference", "task", "lesson", "procedure"];

function Adding({ draft, setDraft }) {
  const [change, field] = [useChange(), useRef()];
  useEffect(() => field.current.focus(), []);
  const set = (name, from = "value") => (event) => setDraft({ ...draft, [name]: event.target[from] });
  const added = (record) => (setDraft(null), go(inSpace({ view: "memories", record: record.id })));
  return html`
    <form class="case" aria-label="Add a memory" onSubmit=${submitting(() => change.run("POST /records", { ...openSpace(), body: { ...draft, key: draft.key || null } }, added))}>
      <label>What to remember <textarea ref=${field} rows="3" dir="auto" required value=${draft.text} onInput=${set("text")} /></label>
      <div class="row">
        <label>Kind <select value=${draft.kind} onChange=${set("kind")}>${KINDS.map((kind) => html`<option>${kind}</option>`)}</select></label>
        <label>Key (optional) <input value=${draft.key} onInput=${set("key")} /></label>
        <label><input type="checkbox" checked=${draft.pinned} onChange=${set("pinned", "checked")} /> In every prompt</label>
      </div>
      <p><small>It gets an operator's trust, so a conversation cannot change it. With a key, it replaces that key's value.</small></p>
      <${Problem} error=${change.error} />
      <div class="row"><button class="primary" aria-disabled=${change.busy}>Add</button><${Button} onClick=${() => setDraft(null)}>Discard<//></div>
    </form>`;
}

export function Memories({ route }) {
  const answer = useAnswer("GET /inspection/records", { ...openSpace(), query: route.q, show: route.show, page: pageOf(route) });
  const [draft, setDraft] = useDraft("add", openSpace());
  const list = (page) => html`
    ${page.paging.total ? html`<${Pager} of=${page.paging} noun=${["record"]} />` : html`<${Empty}>${route.q ? "Nothing here matches." : "There are none."}<//>`}
    ${page.elsewhere > 0 && html`
      <p><a href=${within({ show: "everything", page: null })}>${count(page.elsewhere, "other record has", "other records have")} these words. Show everything</a></p>`}
    <${Cards} records=${page.items} />`;
  return html`
    <${Search} label="Search by words or id"><${Choice} label="Show" name="show" options=${SHOWN} /><//>
    ${draft
      ? html`<${Adding} draft=${draft} setDraft=${setDraft} />`
      : html`<div class="aside"><${Button} onClick=${() => setDraft({ text: "", kind: "fact", key: "" })}>Add a memory<//></div>`}
    <${Loaded} answer=${answer}>${list}<//>`;
}
