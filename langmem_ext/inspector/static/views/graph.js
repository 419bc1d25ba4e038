// The knowledge graph, drawn by Cytoscape, with the same relations as a list for the keyboard.

import { useAnswer } from "../api.js";
import { html, useEffect, useRef } from "../lib.js";
import { Button, Empty, Loaded, Pager, Search } from "../parts.js";
import { go, openSpace, pageOf, within } from "../route.js";

const READABLE_ZOOM = 0.8;
const LAYOUT = { name: "cose", animate: false, randomize: true, idealEdgeLength: 90, nodeRepulsion: 900_000, gravity: 0.6, numIter: 2000 };
const STRETCH = { x: 1.25, y: 0.62 }; // Names are wider than they are high, and so are screens.
const aroundEntity = (entity) => within({ entity, q: null, page: null });

function style(element) {
  const { color, backgroundColor, borderTopColor: line, outlineColor: accent } = getComputedStyle(element);
  const label = { label: "data(label)", color, "text-wrap": "ellipsis", "text-max-width": 170 };
  const backed = { "text-background-color": backgroundColor, "text-background-opacity": 0.9, "text-background-padding": 2 };
  const box = { shape: "round-rectangle", "background-color": backgroundColor, "border-width": 1.5, "border-color": accent };
  const width = (node) => Math.min(16 + 9 * node.data("label").length, 186);
  const arrow = { "curve-style": "bezier", "target-arrow-shape": "triangle", "target-arrow-color": accent, "line-color": line };
  return [
    { selector: "node", style: { ...label, ...box, "font-size": 16, "text-valign": "center", height: 28, width } },
    { selector: "edge", style: { ...label, ...backed, ...arrow, "font-size": 14, width: 2, "text-rotation": "autorotate" } },
  ];
}

// All of it if its names are still readable then, and otherwise the part around its busiest entity.
function frame(graph) {
  graph.fit(undefined, 24);
  if (graph.zoom() > 1) graph.zoom(1).center();
  if (graph.zoom() < READABLE_ZOOM) graph.zoom(READABLE_ZOOM).center(graph.nodes().max((node) => node.degree()).ele);
}

function Drawing({ nodes, edges }) {
  const [element, graph] = [useRef(), useRef()];
  useEffect(() => {
    const drawn = (graph.current = cytoscape({
      container: element.current,
      elements: [
        ...nodes.map(([name, label]) => ({ data: { id: `entity ${name}`, name, label } })),
        ...edges.map(({ id, source, says, target }) => ({ data: { id, source: `entity ${source}`, target: `entity ${target}`, label: says } })),
      ],
      style: style(element.current),
      layout: LAYOUT,
      minZoom: 0.1,
      maxZoom: 3,
    }));
    drawn.nodes().positions((node) => ({ x: STRETCH.x * node.position().x, y: STRETCH.y * node.position().y }));
    frame(drawn);
    drawn.on("tap", "node", ({ target }) => go(aroundEntity(target.data("name"))));
    drawn.on("tap", "edge", ({ target }) => go(within({ record: target.id() })));
    const [scheme, restyle] = [matchMedia("(prefers-color-scheme: dark)"), () => drawn.style(style(element.current))];
    scheme.addEventListener("change", restyle);
    return () => (scheme.removeEventListener("change", restyle), drawn.destroy());
  }, [JSON.stringify(edges)]);
  const zoom = (factor) => () => {
    const drawn = graph.current;
    drawn.zoom({ level: drawn.zoom() * factor, renderedPosition: { x: drawn.width() / 2, y: drawn.height() / 2 } });
  };
  return html`
    <div class="row">
      <button onClick=${zoom(1.3)}>Zoom in</button>
      <button onClick=${zoom(1 / 1.3)}>Zoom out</button>
      <${Button} onClick=${() => graph.current.fit(undefined, 24)}>Show all<//>
      <small>Drag to move. Click a name for its neighbours, or an arrow for its record.</small>
    </div>
    <div class="drawing" ref=${element} role="img" aria-label="A drawing of the relations that are listed below" />`;
}

export function Graph({ route }) {
  const answer = useAnswer("GET /inspection/relations", { ...openSpace(), query: route.q, entity: route.entity, page: pageOf(route) });
  const show = (page) => {
    if (!page.paging.total) return html`<${Empty}>${route.q || route.entity ? "No relation matches." : "No record here names a relation yet."}<//>`;
    const labels = new Map(page.nodes);
    const end = (name) => html`<a href=${aroundEntity(name)}><bdi>${labels.get(name)}</bdi></a>`;
    return html`
      <${Pager} of=${page.paging} noun=${["relation"]} />
      <${Drawing} nodes=${page.nodes} edges=${page.edges} />
      <ul class="relations">
        ${page.edges.map(({ id, source, says, target }) => html`
          <li key=${id}>${end(source)} → <a href=${within({ record: id })}><bdi>${says}</bdi></a> → ${end(target)}</li>`)}
      </ul>`;
  };
  return html`
    <${Search} label="Find an entity or a relation" />
    ${route.entity && html`<p>Around <strong><bdi>${route.entity}</bdi></strong>. <a href=${aroundEntity(null)}>Show the whole graph</a></p>`}
    <${Loaded} answer=${answer}>${show}<//>`;
}
