// The knowledge graph, drawn with a small force layout.

import { call } from "./api.js";
import { openDetail } from "./detail.js";
import { button, empty, h } from "./dom.js";

const LENGTH = 170;
const short = (text) => (text.length > 24 ? `${text.slice(0, 23)}…` : text);

function layOut(nodes, links) {
  nodes.forEach((node, i) => {
    node.x = LENGTH * Math.sqrt(i) * Math.cos(2.4 * i);
    node.y = LENGTH * Math.sqrt(i) * Math.sin(2.4 * i);
  });
  for (let heat = 40; heat > 0.5; heat *= 0.98) {
    for (const node of nodes) Object.assign(node, { dx: -0.25 * node.x, dy: -0.6 * node.y });
    const push = (a, b, strength) => {
      const [x, y] = [a.x - b.x, a.y - b.y];
      const force = strength(Math.hypot(x, y) + 1);
      a.dx += x * force;
      a.dy += y * force;
      b.dx -= x * force;
      b.dy -= y * force;
    };
    nodes.forEach((a, i) => nodes.slice(0, i).forEach((b) => push(a, b, (d) => (LENGTH / d) ** 2)));
    links.forEach(({ from, to }) => push(from, to, (d) => -d / LENGTH));
    for (const node of nodes) {
      const step = Math.min(1, heat / (Math.hypot(node.dx, node.dy) + 1e-9));
      node.x += node.dx * step;
      node.y += node.dy * step;
    }
  }
}

export async function graph(state, render) {
  const edges = await call("graph", state);
  if (!edges.length) return empty("No record here has a triple yet.");
  const focus = (entity) => () => ((state.entity = entity), render());
  const byName = new Map();
  const node = (name, label) => byName.get(name) ?? byName.set(name, { name, label }).get(name);
  const links = edges.map((edge) => ({
    ...edge,
    from: node(edge.ends[0], edge.triple[0]),
    to: node(edge.ends[1], edge.triple[2]),
  }));
  const nodes = [...byName.values()];
  layOut(nodes, links);
  const reach = (axis, least) => Math.max(least, ...nodes.map((each) => Math.abs(each[axis]))) + 90;
  const [width, height] = [reach("x", 300), reach("y", 150)];
  const line = ({ id, from, to, triple }) =>
    h(
      "g.edge",
      { onclick: () => openDetail(id) },
      h("line", { x1: from.x, y1: from.y, x2: to.x, y2: to.y }),
      h("text", { x: (from.x + to.x) / 2, y: (from.y + to.y) / 2 }, short(triple[1])),
    );
  const dot = ({ name, label, x, y }) =>
    h("g.node", { onclick: focus(name) }, h("circle", { cx: x, cy: y, r: 8 }), h("text", { x, y: y - 15 }, short(label)));
  return [
    state.entity ? button("Show the whole graph", focus(null)) : empty("Click a name for its neighbours, or a relation for its record."),
    h("svg", { viewBox: [-width, -height, 2 * width, 2 * height].join(" "), role: "img" }, links.map(line), nodes.map(dot)),
    h("ul", edges.map((edge) => h("li", button(edge.triple.join(" → "), () => openDetail(edge.id), "link")))),
  ];
}
