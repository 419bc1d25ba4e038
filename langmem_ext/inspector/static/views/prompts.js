// The prompts that were assembled for a user, and what one of them held.

import { useAnswer } from "../api.js";
import { html } from "../lib.js";
import { Badge, Bar, Choice, Empty, Facts, Loaded, Pager, Search, Text, Time } from "../parts.js";
import { inSpace, openSpace, pageOf, within } from "../route.js";
import { count, number, term } from "../words.js";

const UNKNOWN = "The user's message is not kept.";
const OF_MEMORY = ["pinned", "summary", "recalled"];
const SINCE = {
  edited: "It has been edited since. This is what was sent.",
  changed: "It has changed since, and what was sent is no longer kept.",
  retired: "It has been retired since.",
  gone: "This record has since been forgotten or removed.",
};

function recallOf({ recalled, left_out, search_failed }) {
  if (search_failed) return "the search failed or was late";
  if (recalled) return `${count(recalled, "line")} recalled`;
  return left_out ? "no room for what was on topic" : "nothing was on topic";
}

const Marks = ({ prompt }) => html`
  <span class="badges">
    ${prompt.helpful === false && html`<${Badge} tone="bad">rated unhelpful<//>`}
    ${prompt.helpful === true && html`<${Badge} tone="good">rated helpful<//>`}
    ${prompt.held && html`<${Badge} tone="warn">after a held call<//>`}
    <${Badge} tone=${prompt.search_failed ? "bad" : ""}>${recallOf(prompt)}<//>
    ${prompt.thread_id && html`<${Badge}>thread <bdi>${prompt.thread_id}</bdi><//>`}
    ${prompt.scope && html`<${Badge}>scope <bdi>${prompt.scope}</bdi><//>`}
    <small>${number(prompt.tokens)} of ${count(prompt.budget, "token")}</small>
    <${Time} at=${prompt.at} />
  </span>`;

function Listing({ route }) {
  const asked = { query: route.q, thread_id: route.thread, only: route.only, page: pageOf(route) };
  const answer = useAnswer("GET /inspection/prompts", { ...openSpace(), ...asked });
  const entry = (prompt) => html`
    <a class="card" key=${prompt.id} href=${inSpace({ view: "prompts", prompt: prompt.id })}>
      <span class="text" dir="auto">${prompt.asked?.text ?? html`<small>${UNKNOWN}</small>`}</span>
      <${Marks} prompt=${prompt} />
    </a>`;
  const list = (page) => html`
    ${page.paging.total ? html`<${Pager} of=${page.paging} noun=${["prompt"]} />` : html`<${Empty}>There is no such prompt.<//>`}
    ${page.items.map(entry)}
    <p><small>A user's last ${page.kept} prompts are kept in each scope.</small></p>`;
  return html`
    <${Search} label="Search by message, thread or id">
      <${Choice} label="Show" name="only" options=${{ "": "All prompts", unhelpful: "Rated unhelpful", held: "After a held call" }} />
    <//>
    ${route.thread && html`<p>Only those of the thread <strong><bdi>${route.thread}</bdi></strong>. <a href=${within({ thread: null, page: null })}>Show every thread's</a></p>`}
    <${Loaded} answer=${answer}>${list}<//>`;
}

function Line({ item, follows }) {
  const { record, heading, sent, since, outcome, held } = item;
  const text = sent ?? (outcome === "dropped" && record?.text);
  return html`
    <li class="case">
      ${held && held !== follows?.held && html`<p class="notice">A call to <bdi>${held}</bdi>, was held and did not run. The model was given these words instead.</p>`}
      ${heading && html`<p class="heading">${heading}</p>`}
      ${text && html`<${Text} text=${text} />`}
      ${since && html`<p class="notice">${SINCE[since]}</p>`}
      <div class="badges">
        <${Badge}>${item.section === "pinned" ? "in every prompt" : item.section}<//>
        ${record?.shared && html`<${Badge} tone="warn">shared in <bdi>${record.space}</bdi><//>`}
        <small>${item.why}${item.tokens > 0 && ` · ${count(item.tokens, "token")}`}</small>
        ${record && html`<a href=${within({ record: record.id })}>${since ? "As it is now" : "Details"}</a>`}
      </div>
    </li>`;
}

const Lines = ({ items }) => html`<ul class="plain">${items.map((item, n) => html`<${Line} item=${item} follows=${items[n - 1]} />`)}</ul>`;

function detail(prompt) {
  const { asked, items } = prompt;
  const ofMemory = items.filter((item) => OF_MEMORY.includes(item.section) && item.ref !== "search");
  const sent = ofMemory.filter((item) => item.outcome !== "dropped");
  const left = ofMemory.filter((item) => item.outcome === "dropped");
  const row = (item) => html`
    <tr>
      <td>${term(item.section)}</td><td><bdi>${item.ref}</bdi></td><td><${Badge} tone=${item.outcome}>${item.outcome}<//></td>
      <td>${item.why}</td><td class="number">${item.tokens ? number(item.tokens) : ""}</td>
    </tr>`;
  return html`
    <section class="case">
      <h3>The user's message</h3>
      ${asked ? html`<${Text} text=${asked.text} />` : html`<p>${UNKNOWN}</p>`}
      ${prompt.asked_changed && html`<p class="notice">It has been changed since. This is how it reads now.</p>`}
      ${asked && html`<p><a href=${inSpace({ view: "conversations", thread: asked.thread_id, message: asked.id })}>Read it in its conversation</a></p>`}
      <${Marks} prompt=${prompt} />
      <${Bar} parts=${prompt.spending} total=${prompt.budget} />
    </section>
    <h3>What memory put in it</h3>
    ${prompt.search_failed && html`<p class="problem">The search failed or missed its deadline, so the model may have lacked what it needed.</p>`}
    ${!prompt.recalled && !prompt.left_out && !prompt.search_failed && html`<p class="notice">Nothing in memory was on topic, so nothing was recalled.</p>`}
    ${prompt.first_of_turn && html`
      <p><small>It came after a tool call, so it kept the lines that <a href=${inSpace({ view: "prompts", prompt: prompt.first_of_turn })}>the turn's first prompt</a> chose. The reasons, and what was left out, are from then.</small></p>`}
    ${!prompt.marks_known && sent.length > 0 && html`<p class="notice">An earlier release made this prompt, so its dates and marks may have read otherwise.</p>`}
    <${Lines} items=${[...sent.filter((item) => item.held), ...sent.filter((item) => !item.held)]} />
    ${left.length > 0 && html`<details><summary>${count(left.length, "line")} left out, as they read now</summary><${Lines} items=${left} /></details>`}
    <h3>The rest of the prompt</h3>
    <div class="scroll" role="region" aria-label="The rest of the prompt" tabindex="0">
      <table>
        <tr>${["Part", "What", "Outcome", "Why"].map((name) => html`<th>${name}</th>`)}<th class="number">Tokens</th></tr>
        ${items.filter((item) => !ofMemory.includes(item)).map(row)}
      </table>
    </div>
    <${Facts} rows=${{ Id: prompt.id }} />`;
}

function Prompt({ route }) {
  const answer = useAnswer("GET /inspection/prompts/{id}", { ...openSpace(), id: route.prompt });
  return html`
    <div class="title"><h2>A prompt</h2><a href=${inSpace({ view: "prompts" })}>All prompts</a></div>
    <${Loaded} answer=${answer}>${detail}<//>`;
}

export const Prompts = ({ route }) => html`<${route.prompt ? Prompt : Listing} route=${route} />`;
