// How numbers, times and the package's own terms are put to a reader.

const NUMBER = new Intl.NumberFormat("en");
const MOMENT = new Intl.DateTimeFormat("en-GB", {
  year: "numeric", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", timeZoneName: "short",
});

export const number = (n) => NUMBER.format(n);
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const moment = (time) => MOMENT.format(new Date(time));

export function duration(seconds) {
  if (seconds < 120) return count(seconds, "second");
  return seconds < 7200 ? count(Math.round(seconds / 60), "minute") : count(Math.round(seconds / 3600), "hour");
}

const TERMS = {
  // Kinds, speakers and states.
  episode: "message", user: "the user", agent: "the agent", tool: "a tool", operator: "an operator",
  extraction: "extraction from a conversation", conversation: "a conversation", upkeep: "maintenance", import: "an import",
  superseded: "replaced", quarantined: "waiting for approval",
  // The signals of a search.
  meaning: "similar meaning", keywords: "shared words", tokens: "related words", thread: "the messages around it",
  speaker: "who said it", time: "the date asked about", form: "how it is worded", exact: "an exact id or number",
  update: "it updates a match", graph: "a shared entity", source: "the message behind it", recency: "being recent",
  need: "what the message needs", topic: "its topic", feedback: "past ratings", reranker: "the reranker",
  // The parts of a prompt.
  system: "system prompt", tools: "tool schemas", ledger: "earlier actions", tool_results: "tool calls",
  message: "user's message", framing: "dates and tags",
};
export const term = (name) => TERMS[name] ?? name;

export function standing({ verdict, hidden, withdrawn, status, kind }) {
  if (verdict === "version") return "wording before an edit";
  if (hidden) return "hidden by the user";
  return !withdrawn ? term(status) : kind === "episode" ? "abandoned by an edit or a retry" : "withdrawn";
}

// Why a record would or would not be sent.
export const FINDINGS = {
  recalled: "in the prompt", weak: "barely in the prompt", found: "found by a search", below_threshold: "too weak a match",
  outranked: "outranked", no_room: "no room", filtered: "left out", superseded: "replaced", waiting: "waiting for approval", hidden: "hidden by the user",
};

// The reader's labels, and what a link does as seen from its later sentence and from its earlier one.
export const ASPECTS = { kind: "Kind", topic: "Topic", voice: "Whose words", other: "About someone else", private: "Private" };
const MEANINGS = {
  kind: {
    safety: "safety constraint", always: "rule for every answer", rule: "rule for a task", log: "log entry", todo: "to-do", done: "to-do done",
    change: "no longer holds", deny: "denial", forget: "request to forget", state: "passing state", ask: "request", none: "tells nothing",
  },
  voice: { own: "the user's own", quoted: "quoted or pasted", played: "said in a role", host: "added by software" },
  topic: { mind: "mental health", access: "accessibility", style: "code style", review: "code review", misc: "other matters" },
};
export const meaning = (aspect, value) => MEANINGS[aspect]?.[value] ?? value;
export const LINKED = {
  replaces: ["replaces", "is replaced by"], closes: ["closes", "is closed by"], repeats: ["repeats", "is repeated by"],
  none: ["is not linked to", "is not linked to"],
};

export const WAITS = {
  asks_to_forget: "The agent asked to forget a record, and the user's own words did not back that.",
  hidden: "The user denied this, or asked for it to be forgotten, so it is kept out of every prompt. Approving shows it again.",
  proposed: "Its author may only propose records to this shared space.",
  from_a_tool: "It came from a tool or a document, and would set how the agent behaves. Such text can be planted.",
  less_trusted: "It would change a record that came from someone more trusted.",
  held: "It was held for review when it was stored.",
};

// For each count of a receipt, what one is called and what several are.
export const COUNTED = {
  records: ["record"], episodes: ["message"], summaries: ["summary", "summaries"], redacted: ["part of another record", "parts of other records"],
  tool_results: ["copy of a long tool result", "copies of long tool results"], passages: ["passage in the search index", "passages in the search index"],
  tombstones: ["digest of a message", "digests of messages"],
  jobs: ["queued job"], traces: ["prompt"], audit_events: ["audit entry", "audit entries"], grants: ["grant"],
  shared_records: ["record in a shared space", "records in shared spaces"], threads: ["checkpointed thread"],
  checkpoints: ["checkpoint"], store_items: ["store item"],
};
