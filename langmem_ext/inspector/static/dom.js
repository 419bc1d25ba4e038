// Building the page. Stored text only ever becomes text nodes: nothing here parses HTML.

const SVG = new Set(["svg", "g", "line", "circle", "text"]);

export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, ...rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const $ = (id) => document.getElementById(id);
export const day = (time) => time.slice(0, 10);
export const minute = (time) => time.slice(0, 16).replace("T", " ");
export const badge = (text, tone = text) => h(`span.badge.${tone}`, text);
export const button = (label, onclick, tone = "plain") =>
  h(`button.${tone}`, { type: "button", onclick }, label);
export const empty = (text) => h("p.empty", text);

export function toast(message) {
  fill($("toast"), message).hidden = false;
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => ($("toast").hidden = true), 6000);
}

export function badges(record) {
  return h(
    "span.badges",
    badge(record.kind, "kind"),
    badge(`from ${record.source}${record.author ? ` “${record.author}”` : ""}`, record.source),
    record.pinned && badge("pinned"),
    record.status !== "active" && badge(record.status),
    record.status === "active" && record.valid_to && badge("outdated", "disputed"),
    h("time", day(record.valid_from)),
    record.score != null && h("span.score", `score ${record.score.toFixed(2)}`),
  );
}

export function card(record, onclick, text = record.text) {
  return h("button.card", { type: "button", onclick }, h("span.text", text), badges(record));
}

// A stacked bar of { name: amount } out of `total`, with its legend.
export function bar(parts, total, label) {
  const entries = Object.entries(parts);
  const widths = entries.map(([name, amount]) =>
    h(`span.tone-${name}`, { title: name, style: { width: `${(100 * amount) / total}%` } }),
  );
  const legend = entries.map(([name, amount]) =>
    h("span", h(`i.tone-${name}`), `${name.replace("_", " ")} ${label(amount)}`),
  );
  return [h("span.bar", widths), h("span.legend", legend)];
}
