from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.engine.catalogue import Catalogue
from streamer.web.data.graph import MOST_NODES, DependencyGraph, Vertex
from streamer.web.drawing.layout import BOX_HEIGHT, BOX_WIDTH, lay_out

PAIRS = st.sets(st.tuples(st.integers(0, 14), st.integers(0, 14)).filter(lambda pair: pair[0] != pair[1]), max_size=30)


def graph_of(triggers, failure_outlets=()):
    """`triggers` gives each one's operands and outlets."""
    records = {}
    for name, (operands, outlets) in triggers.items():
        records[f"applied-trigger/{name}"] = {
            "name": name,
            "document": "{}",
            "operands": operands,
            "outlets": outlets,
            "produces": [],
            "failure_outlets": failure_outlets,
        }
        for asset in operands + outlets:
            records[f"applied-asset/p/{asset}"] = {
                "name": asset,
                "project": "p",
                "uri": None,
                "match": None,
                "formerly": None,
                "extra": None,
            }
    catalogue = Catalogue()
    catalogue.revise(records, None)
    return DependencyGraph(catalogue)


def test_a_failure_outlet_is_an_edge():
    graph = graph_of({"t": ([], ["a"]), "u": ([], [])}, failure_outlets=["a"]).around(None)

    names = [node["name"] for node in graph["nodes"]]
    assert [(names[edge["source"]], names[edge["target"]]) for edge in graph["edges"]] == [("t", "a"), ("u", "a")]


def drawn(pairs):
    return lay_out({"nodes": [{}] * 15, "edges": [{"source": source, "target": target} for source, target in pairs]})


def test_a_busy_asset_shows_a_few_neighbours_and_counts_the_rest():
    graph = graph_of({f"t{number}": (["hub"], [f"out{number}"]) for number in range(500)})
    near = graph.around(Vertex("asset", "hub"))
    assert graph.is_large
    assert len(near["nodes"]) <= MOST_NODES < near["total"]
    shown = sum(node["kind"] == "trigger" for node in near["nodes"])
    assert shown + near["nodes"][near["focus"]]["hidden_neighbours"] == 500


def test_a_long_chain_shows_a_few_steps_each_way():
    graph = graph_of({f"t{number}": ([f"a{number}"], [f"a{number + 1}"]) for number in range(100)})
    nodes = graph.around(Vertex("trigger", "t50"))["nodes"]
    assert {node["name"] for node in nodes if node["hidden_neighbours"]} == {"t48", "t52"}


@settings(deadline=None)
@given(PAIRS)
def test_boxes_never_overlap_even_with_cycles(pairs):
    drawing = drawn(pairs)
    assert all(
        0 <= x <= drawing.width - BOX_WIDTH and 0 <= y <= drawing.height - BOX_HEIGHT for x, y in drawing.corners
    )
    for (x, y), (other_x, other_y) in combinations(drawing.corners, 2):
        assert abs(x - other_x) >= BOX_WIDTH or abs(y - other_y) >= BOX_HEIGHT


@settings(deadline=None)
@given(PAIRS)
def test_data_flows_to_the_right(pairs):
    acyclic = {tuple(sorted(pair)) for pair in pairs}
    corners = drawn(acyclic).corners
    assert all(corners[source][0] < corners[target][0] for source, target in acyclic)
