"""Reading back what Graphviz has drawn."""

from xml.etree import ElementTree

import pytest

import toolstate as ts


def drawn(run, view, **options):
    """The lines of text that Graphviz puts in each node, and on each edge."""
    pytest.importorskip("pygraphviz")
    svg = ElementTree.fromstring(ts.diagram(run, view=view, format="svg", **options))
    assert not svg.findall(".//{*}script")
    nodes, edges = {}, []
    for group in svg.iterfind(".//{*}g[@class]"):
        name = group.findtext("{*}title")
        lines = [text.text.replace("\xa0", " ") for text in group.iterfind("{*}text")]
        if group.get("class") == "node":
            nodes[name] = lines
        elif group.get("class") == "edge":
            edges.append((*name.replace(":n", "").split("->"), lines))
    return nodes, edges
