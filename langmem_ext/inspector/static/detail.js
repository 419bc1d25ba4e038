// One record: its quote, trust and timeline, and the ways to correct it.

import { call, change } from "./api.js";
import { $, badges, button, day, fill, h, minute } from "./dom.js";

export function closeDetail() {
  fill($("detail")).hidden = true;
}

export async function reject(record) {
  if (confirm("Remove this proposal for good?")) await change("reject", { id: record.id });
}

async function forget(record) {
  if (!confirm("Forget this record, its quote and every echo of it? This cannot be undone.")) return;
  await change("forget", { id: record.id });
  closeDetail();
}

export async function openDetail(id) {
  const { record, history, audit } = await call("record", { id });
  const act = (action, args) => async () => {
    await change(action, { id, ...args });
    await openDetail(id);
  };
  const text = h("div", h("p.statement", record.text));
  const edit = () => {
    const field = h("textarea", { rows: 5, "aria-label": "Text" }, record.text);
    const save = button("Save", () => act("edit", { text: field.value })(), "primary");
    fill(text, field, h("div.actions", save, button("Cancel", () => openDetail(id))));
    field.focus();
  };
  const retired = ["superseded", "expired"].includes(record.status);
  const facts = {
    Trust: record.source,
    Confidence: record.confidence.toFixed(2),
    Key: record.key,
    Triple: record.triple?.join(" → "),
    Cues: record.cues.join("; "),
    Thread: record.thread_id,
    Learned: minute(record.recorded_at),
    Expires: record.expires_at && minute(record.expires_at),
    Id: record.id,
  };
  const moment = (entry) =>
    h(
      entry.id === id ? "li.here" : "li",
      h("small", `${day(entry.valid_from)} to ${entry.valid_to ? day(entry.valid_to) : "now"} · ${entry.status}`),
      button(entry.text, () => openDetail(entry.id), "link"),
    );
  fill(
    $("detail"),
    h("header", badges(record), button("Close", closeDetail)),
    text,
    h(
      "div.actions",
      record.status === "quarantined" && button("Approve", act("approve"), "primary"),
      retired
        ? button("Restore", act("restore"))
        : [button("Edit", edit), button(record.pinned ? "Unpin" : "Pin", act("pin", { pinned: !record.pinned }))],
      button("Forget", () => forget(record), "danger"),
    ),
    record.quote && [
      h("h3", "Quote"),
      h("blockquote", record.quote),
      record.derived_from.length > 0 && button("Show the message", () => openDetail(record.derived_from[0]), "link"),
    ],
    h("h3", "Timeline"),
    h("ol.timeline", history.map(moment)),
    h("dl", Object.entries(facts).map(([name, value]) => value && [h("dt", name), h("dd", value)])),
    audit.length > 0 && h("h3", "Changes"),
    audit.map((event) => h("p", h("small", `${minute(event.at)} · ${event.actor} · ${event.action} · ${event.reason}`))),
  ).hidden = false;
}
