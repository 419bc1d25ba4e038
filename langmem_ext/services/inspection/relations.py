"""A space's knowledge graph, with each entity once however it was spelled."""

from collections import Counter

from langmem_ext.recall.graph import Graph, entity
from langmem_ext.services.inspection.shapes import View, matcher, paged, require
from langmem_ext.space import Space, address_of
from langmem_ext.storage import surveys

_EDGES = 150


def drawn(space: Space, query: str, around: str | None, page: int) -> View:
    """A page of its relations: all, those with the query's words, or those of one entity."""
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
        {"id": record_id, "from": node[source], "says": says, "to": node[target]}
        for record_id, (source, says, target) in rows
        if around in (None, node[source], node[target])
        and matches(source, says, target, node[source], node[target])
    ]
    shown, where = paged(edges, page, _EDGES)
    ends = dict.fromkeys(edge[end] for edge in shown for end in ("from", "to"))
    return where | {"edges": shown, "nodes": [[end, labels.get(end, end)] for end in ends]}
