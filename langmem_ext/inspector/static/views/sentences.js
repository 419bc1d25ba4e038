// What the reader made of a record's sentences, and correcting a label or a link.

import { useAnswer, useChange } from "../api.js";
import { html, useState } from "../lib.js";
import { Badge, Button, Loaded, Problem, submitting, Text, Time } from "../parts.js";
import { homeOf, within } from "../route.js";
import { ASPECTS, LINKED, meaning, percent } from "../words.js";

const sureness = ({ amended, chance }) => (amended ? "set by an operator" : percent(chance));
const linked = ({ kind, other }) => LINKED[kind][other.is_later ? 1 : 0];
const isUsual = ({ value, amended }) => !amended && ["own", "no"].includes(value);

function Labels({ labels }) {
  const words = ({ aspect, value }) => (["yes", "no"].includes(value) ? `${value === "no" ? "not " : ""}${ASPECTS[aspect].toLowerCase()}` : meaning(aspect, value));
  const badge = (label) => html`<${Badge} tone=${label.amended ? "accent" : ""}>${words(label)} · ${sureness(label)}<//>`;
  return html`<span class="badges">${labels.filter((label) => !isUsual(label)).map(badge)}</span>`;
}

const Other = ({ link: { other } }) => html`<a href=${within({ record: other.id })}><bdi>${other.text}</bdi></a>`;

// The sentences of a message that tell something, under it in its conversation.
export function Labelled({ message }) {
  const telling = message.sentences.filter((each) => each.labels.length);
  const link = (each) => html`<p><small>${linked(each)}: <${Other} link=${each} /> · ${sureness(each)}</small></p>`;
  return telling.map(({ text, labels, links }) => html`
    <div class="learned sentence">
      ${text !== message.text && html`<small><bdi>${text}</bdi></small>`}
      <${Labels} labels=${labels} />
      ${links.map(link)}
    </div>`);
}

// The first option leaves it to the reader. Nothing changes until its button is pressed.
function Correction({ label, found, guess, options, busy, onSet }) {
  const held = found?.amended ? found.value : "";
  const [chosen, setChosen] = useState(held);
  const reader = found?.amended || !guess ? "Leave it to the reader" : `${guess} (the reader, ${percent(found.chance)})`;
  return html`
    <form class="correction" onSubmit=${submitting(() => chosen !== held && onSet(chosen || null))}>
      <label>${label}
        <select value=${chosen} onChange=${(event) => setChosen(event.target.value)}>
          <option value="">${reader}</option>
          ${options.map(([value, words]) => html`<option value=${value}>${words}</option>`)}
        </select>
      </label>
      ${chosen !== held && html`<button class="primary" aria-disabled=${busy}>Set</button>`}
    </form>`;
}

function Candidates({ record, query, children }) {
  const answer = useAnswer("GET /inspection/records/{id}/linkable", { ...homeOf(record), id: record.id, query });
  return html`<${Loaded} answer=${answer}>${(found) => (found.length ? found.map(children) : html`<p>No other line of this scope has those words.</p>`)}<//>`;
}

function Correcting({ record, sentence, choices }) {
  const [change, [query, setQuery]] = [useChange(), useState("")];
  const put = (what, body) =>
    change.run(`PUT /inspection/records/{id}/${what}`, { ...homeOf(record), id: record.id, body: { sentence: sentence.text, ...body } }, () => setQuery(""));
  const label = (aspect) => {
    const found = sentence.labels.find((each) => each.aspect === aspect);
    const options = choices[aspect].map((value) => [value, meaning(aspect, value)]);
    return html`
      <${Correction} key=${aspect} label=${ASPECTS[aspect]} found=${found} guess=${found && meaning(aspect, found.value)}
        options=${options} busy=${change.busy} onSet=${(value) => put("label", { aspect, value })} />`;
  };
  const link = (each) => html`
    <div class="quoted" key=${`${each.other.id} ${each.other.text} ${each.kind}`}>
      <${Other} link=${each} /> <small><${Time} at=${each.other.at} /></small>
      <${Correction} label="This line" found=${{ ...each, value: each.kind }} guess=${each.kind && linked(each)} busy=${change.busy}
        options=${choices.link.map((kind) => [kind, linked({ ...each, kind })])}
        onSet=${(kind) => put("link", { other_id: each.other.id, other_sentence: each.other.text, kind })} />
    </div>`;
  const unlinked = (other) =>
    sentence.links.some((each) => each.other.id === other.id && each.other.text === other.text)
      ? html`<p><small>Listed above: <bdi>${other.text}</bdi></small></p>`
      : link({ other });
  return html`
    ${Object.keys(ASPECTS).map(label)}
    ${sentence.links.map(link)}
    <form class="row" onSubmit=${submitting((form) => setQuery(form.get("words")))}>
      <input name="words" dir="auto" required aria-label="Words of another line to link it to" placeholder="Words of a line to link it to" />
      <button>Find</button>
    </form>
    ${query && html`<${Candidates} record=${record} query=${query}>${unlinked}<//>`}
    <${Problem} error=${change.error} />`;
}

export function Sentences({ record }) {
  const answer = useAnswer("GET /inspection/records/{id}/sentences", { ...homeOf(record), id: record.id });
  const [open, setOpen] = useState(null);
  const one = (choices) => (sentence) => html`
    <section class="case sentence">
      ${sentence.text !== record.text && html`<${Text} text=${sentence.text} />`}
      ${sentence.labels.length ? html`<${Labels} labels=${sentence.labels} />` : html`<p><small>No labels: it was not found to tell anything.</small></p>`}
      ${open === sentence.text
        ? html`<${Correcting} record=${record} sentence=${sentence} choices=${choices} />`
        : sentence.links.map((link) => html`<p><small>${linked(link)}: <${Other} link=${link} /> · ${sureness(link)}</small></p>`)}
      <div class="row"><${Button} onClick=${() => setOpen(open === sentence.text ? null : sentence.text)}>${open === sentence.text ? "Finish" : "Correct"}<//></div>
    </section>`;
  const all = ({ sentences, unread, choices }) => sentences.length > 0 && html`
    <h3>Labels and links</h3>
    ${unread ? html`<p class="notice">It still waits for the reader. <${Button} busy=${answer.busy} onClick=${answer.again}>Look again<//></p>` : sentences.map(one(choices))}`;
  return html`<${Loaded} answer=${answer}>${all}<//>`;
}
