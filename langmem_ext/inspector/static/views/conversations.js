// A space's threads, and one of them read as a conversation.

import { useAnswer } from "../api.js";
import { html, useEffect, useRef } from "../lib.js";
import { Badge, Empty, Hiding, Loaded, Pager, Search, Text, Time } from "../parts.js";
import { inSpace, openSpace, pageOf, within } from "../route.js";
import { isReturning } from "../scroll.js";
import { count, standing } from "../words.js";
import { Labelled } from "./sentences.js";

const SPEAKERS = { user: "User", agent: "Agent", tool: "Tool result", operator: "Operator" };

function Threads({ route }) {
  const answer = useAnswer("GET /inspection/threads", { ...openSpace(), query: route.q, page: pageOf(route) });
  const entry = ({ id, message, matches, messages, last_at }) => html`
    <a class="card" key=${`${message.scope} ${id}`} href=${inSpace({ view: "conversations", thread: id, message: matches && message.id })}>
      <span class="text" dir="auto">${message.text}</span>
      <span class="badges">
        <${Badge}>thread <bdi>${id}</bdi><//>
        ${message.scope && html`<${Badge}>scope <bdi>${message.scope}</bdi><//>`}
        <small>${count(messages, "message")}, the last on</small> <${Time} at=${last_at} />
      </span>
    </a>`;
  const list = (page) =>
    page.paging.total
      ? html`<${Pager} of=${page.paging} noun=${["conversation"]} />${page.items.map(entry)}`
      : html`<${Empty}>${route.q ? "No conversation has those words." : "No conversation is kept here."}<//>`;
  return html`<${Search} label="Search by words or thread" /><${Loaded} answer=${answer}>${list}<//>`;
}

function Message({ message, marked }) {
  const element = useRef();
  useEffect(() => void (marked && !isReturning() && element.current.scrollIntoView({ block: "center" })), [marked]);
  const { source, author, prompts, learned, status } = message;
  const prompt = ({ id, helpful, held }) => html`
    <a href=${inSpace({ view: "prompts", prompt: id })}>${source === "agent" ? "Its prompt" : "A prompt for it"}</a>
    ${helpful === false && html`<${Badge} tone="bad">rated unhelpful<//>`}
    ${held && html`<${Badge} tone="warn">after a held call<//>`}`;
  return html`
    ${message.follows_gap && html`<li class="gap">Something here was forgotten, or not kept.</li>`}
    <li ref=${element} class="message ${source}" aria-current=${marked}>
      <div class="badges">
        <strong>${SPEAKERS[source]}${author && html`, <bdi>${author}</bdi>`}</strong>
        <${Time} at=${message.valid_from} />
        ${message.scope && html`<${Badge}>scope <bdi>${message.scope}</bdi><//>`}
        ${status !== "active" && html`<${Badge} tone=${status}>${standing(message)}<//>`}
        ${status === "active" && message.valid_to && html`<${Badge} tone="warn">outdated<//>`}
      </div>
      <${Text} text=${message.text} />
      <div class="badges">
        <a href=${within({ record: message.id })}>Details</a>
        ${prompts.map(prompt)}
        ${source === "agent" && !prompts.length && html`<small>No prompt is kept for it.</small>`}
      </div>
      <${Labelled} message=${message} />
      ${learned.map((record) => html`
        <p class="learned">
          Learned: <a href=${within({ record: record.id })}><bdi>${record.text}</bdi></a>
          ${record.status !== "active" && html` <${Badge} tone=${record.status}>${standing(record)}<//>`}
        </p>`)}
      <${Hiding} of=${message} />
    </li>`;
}

function Thread({ route }) {
  const page = route.page && pageOf(route);
  const answer = useAnswer("GET /inspection/messages", { ...openSpace(), thread_id: route.thread, page, around: route.message });
  const read = (found) => html`
    <${Pager} of=${found.paging} noun=${["message"]} />
    <ol class="conversation">
      ${found.items.map((message) => html`<${Message} key=${message.id} message=${message} marked=${message.id === route.message} />`)}
    </ol>
    ${found.paging.pages > 1 && html`<${Pager} of=${found.paging} noun=${["message"]} />`}`;
  return html`
    <div class="title">
      <h2>Thread <bdi>${route.thread}</bdi></h2>
      <a href=${inSpace({ view: "prompts", thread: route.thread })}>Its prompts</a>
      <a href=${inSpace({ view: "conversations" })}>All conversations</a>
    </div>
    <${Loaded} answer=${answer}>${read}<//>`;
}

export const Conversations = ({ route }) => html`<${route.thread ? Thread : Threads} route=${route} />`;
