"""A space's knowledge graph, with each entity once however it was spelled."""

from collections import Counter
from dataclasses import dataclass

from langmem_ext.recall.graph import Graph, entity
from langmem_ext.services.inspection.shapes import Paging, matcher, paged, require
from langmem_ext.space import Space, address_of
from langmem_ext.storage import surveys

_EDGES = 150


@dataclass(frozen=True, kw_only=True)
class Edge:
    """The relation that one record states between two entities."""

    id: str
    source: str
    says: str
    target: str


@dataclass(frozen=True, kw_only=True)
class Drawing:
    """A page of relations, and each of their entities with its commonest spelling."""

    paging: Paging
    edges: list[Edge]
    nodes: list[tuple[str, str]]


def drawn(space: Space, query: str, around: str | None, page: int) -> Drawing:
    """List a page of relations: all, those with the query's words, or those of one entity."""
    address, matches, graph = address_of(space), matcher(query, stems=False), Graph()
    with address.read_own() as own:
        now = address.core.clock()
        rows = [row for each in require(own, address) for row in surveys.triples(each, now)]
    spellings = Counter(name for row in rows for name in row.triple[::2])
    for number, row in enumerate(rows):
        graph.add(number, row.triple)
    node = {name: graph.fullest(entity(name)) for name in spellings}
    labels: dict[str, str] = {}
    for name, _ in spellings.most_common():
        if entity(name) == node[name]:
            labels.setdefault(node[name], name)
    edges = [
        Edge(id=record_id, source=node[source], says=says, target=node[target])
        for record_id, (source, says, target) in rows
        if around in (None, node[source], node[target])
        and matches(source, says, target, node[source], node[target])
    ]
    shown, paging = paged(edges, page, _EDGES)
    ends = dict.fromkeys(end for edge in shown for end in (edge.source, edge.target))
    return Drawing(paging=paging, edges=list(shown), nodes=[(e, labels.get(e, e)) for e in ends])
