"""What `draw_dot` shows of a small graph, read back from the rendered SVG."""

import math
import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import graphviz
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import micrograd as mg
from micrograd import Value, nn
from micrograd.engine import NOT_COMPUTED, topological_order


def read(picture):
    """The nodes, edges and clusters of a picture, in the order of their ids, and its legend."""
    graph = ElementTree.fromstring(picture.pipe(format="svg"))[0]

    def parts(kind):
        groups = [g for g in graph if g.get("class") == kind]
        groups.sort(key=lambda g: (len(g.get("id")), g.get("id")))
        return [
            SimpleNamespace(
                title=g.findtext("{*}title"),
                # Graphviz writes all but the first of a run of spaces as no-break spaces.
                texts=[t.text.replace("\xa0", " ") for t in g.findall(".//{*}text")],
                shape=next(e for e in g.iter() if e.get("stroke")).attrib,
            )
            for g in groups
        ]

    legend = [t.text for t in graph.findall("{*}text")]
    return SimpleNamespace(
        nodes=parts("node"), edges=parts("edge"), clusters=parts("cluster"), legend=legend
    )


def texts(picture):
    return [node.texts for node in read(picture).nodes]


def test_a_node_a_value_with_constants_inside():
    x = Value(2, label="x")
    y = mg.maximum(3 - x**2, -5).exp() / 4
    y.backward()
    picture = mg.draw_dot(y)
    assert isinstance(picture, graphviz.Digraph)
    assert texts(picture) == [
        ["x", "value 2", "grad -0.3679"],
        ["x**2", "value 4", "grad -0.09197"],
        ["3 −", "value -1", "grad 0.09197"],
        ["maximum(·, -5)", "value -1", "grad 0.09197"],
        ["exp", "value 0.3679", "grad 0.25"],
        ["/ 4", "value 0.09197", "grad 1"],
    ]


def test_an_edge_an_operand_in_order_with_its_local_derivative():
    x, w = Value(3), Value(4)
    edges = read(mg.draw_dot(x * x / w)).edges
    assert [(e.title, *e.texts) for e in edges] == [
        ("n0->n1", "3"),
        ("n0->n1", "3"),
        ("n1->n3", "0.25"),
        ("n2->n3", "-0.5625"),
    ]


def test_width_is_logarithmic_and_colour_gives_the_sign():
    y = mg.dot([Value(1) for _ in range(4)], [1, 1e-3, 1e-6, -1e-3])
    y.backward()
    edges = [edge.shape for edge in read(mg.draw_dot(y)).edges]
    a, b, c, d = (float(edge["stroke-width"]) for edge in edges)
    assert a > b > c
    assert a - b == pytest.approx(b - c, abs=0.02)
    assert b == d
    assert edges[0]["stroke"] == edges[1]["stroke"] != edges[3]["stroke"]


def test_inputs_parameters_ops_and_the_output_look_different():
    nodes = read(mg.draw_dot(nn.Neuron(1, bias=False)([Value(1)]))).nodes
    assert len({node.shape["fill"] for node in nodes}) == len(nodes) == 4


def test_a_tiny_gradient_keeps_its_digits():
    x = Value(1)
    y = x * 8e-8
    y.backward()
    assert texts(mg.draw_dot(y))[0] == ["value 1", "grad 8e-08"]


def test_not_computed_zero_and_nan_each_look_different():
    looks = []
    for k, backward in (0, False), (0, True), (math.nan, True):
        y = Value(1) * k
        if backward:
            y.backward()
        seen = read(mg.draw_dot(y))
        line = seen.edges[0].shape
        looks.append((seen.nodes[0].texts[-1], (line["stroke"], line["stroke-dasharray"])))
    assert [text for text, _ in looks] == ["grad ?", "grad 0", "grad nan"]
    assert len({line for _, line in looks}) == 3


def test_a_leaf_behind_a_dead_relu_is_zero_and_a_cleared_one_is_not_computed():
    dead, cleared = Value(-1), Value(1)
    y = (dead * math.inf).relu() + cleared
    y.backward()
    cleared.grad = NOT_COMPUTED
    seen = read(mg.draw_dot(y))
    assert (seen.nodes[0].texts[-1], seen.nodes[3].texts[-1]) == ("grad 0", "grad ?")
    assert seen.edges[0].shape["stroke-dasharray"] == seen.edges[1].shape["stroke-dasharray"]


@pytest.mark.parametrize(
    ("f", "op", "sentence"),
    [
        (lambda x: (x - 1).log().exp() + x, "log", "log(-1) is nan"),
        (lambda x: x.sqrt() ** 2, "sqrt", "the gradient through sqrt(0) is 0 × inf = nan"),
        (lambda x: mg.where(False, (x - 1).log(), x), "log", "the output does not use it"),
    ],
)
def test_the_first_nan_is_marked(f, op, sentence):
    y = f(Value(0))
    y.backward()
    seen = read(mg.draw_dot(y))
    assert [node.texts[1] for node in seen.nodes if "first nan" in node.texts] == [op]
    assert sentence in seen.legend[-1]


def test_names_come_from_labels_then_the_mapping_then_the_model():
    model = nn.MLP(2, [1])
    labelled, xs = Value(1, label="mine"), [Value(2)]
    loss = model([labelled, xs[0]]) * 2
    _ = _3 = loss
    cyclic = [xs]
    cyclic.append(cyclic)
    seen = read(mg.draw_dot(loss, names=locals()))
    assert [n.texts[0] for n in seen.nodes] == ["w.0", "w.1", "mine", "xs[0]", "b", "out", "loss"]
    assert {c.texts[0] for c in seen.clusters} == {"model.layers.0", "neurons.0"}
    assert loss.label == ""


def test_a_small_network_is_a_small_picture():
    picture = mg.draw_dot(nn.MLP(2, [2, 1])([Value(1), Value(2)]))
    seen = read(picture)
    assert len(seen.nodes) == 16
    boxes = sorted(cluster.texts[0] for cluster in seen.clusters)
    assert boxes == ["layer0", "layer1", "neuron0", "neuron0", "neuron1"]
    assert int(ElementTree.fromstring(picture.pipe()).get("width").removesuffix("pt")) < 1000


def test_several_roots_share_their_nodes():
    x = Value(1)
    nodes = read(mg.draw_dot([x.sin(), x.cos()])).nodes
    assert len(nodes) == 3
    assert nodes[0].shape["fill"] != nodes[1].shape["fill"] == nodes[2].shape["fill"]


def test_hand_made_ops_are_drawn_with_or_without_a_closure():
    x = Value(3)
    y = Value(9, (x,), "square")
    assert read(mg.draw_dot(y)).edges[0].texts == ["?"]

    def backward():
        x.grad += 2 * x.data * y.grad

    y._backward = backward
    assert read(mg.draw_dot(y)).edges[0].texts == ["6"]
    assert x.grad is NOT_COMPUTED


@pytest.mark.parametrize("backward", [False, True])
def test_no_view_changes_a_grad(backward):
    x = Value(1)
    y = nn.MLP(1, [2, 1], rng=0)([x]) * x
    if backward:
        y.backward(7)
    before = [(v, v.grad) for v in topological_order([y])]
    mg.draw_dot(y), mg.explore(y), mg.explain(y, x)
    assert all(v.grad is grad for v, grad in before)


def test_the_same_graph_gives_the_same_text_in_every_process():
    script = """
import micrograd as mg
model = mg.nn.MLP(2, [3, 1], rng=0)
y = sum(model([mg.Value(i), mg.Value(1)]) ** 2 for i in range(30))
y.backward()
print([mg.draw_dot(y, names=locals(), detail=d).source for d in (None, "ops", "layers")])
"""
    command = [sys.executable, "-c", script]
    first, second = (subprocess.run(command, capture_output=True, check=True) for _ in range(2))
    assert first.stdout == second.stdout


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"root": 3.0}, TypeError, "root must be a Value, got float"),
        ({"root": []}, TypeError, "root must be a Value, got list"),
        ({"root": [Value(1), "x"]}, TypeError, "got str"),
        ({"detail": "all"}, ValueError, "'neurons'.*got 'all'"),
        ({"rankdir": "up"}, ValueError, "rankdir must be"),
        ({"format": "doc"}, ValueError, "unknown format"),
        ({"names": ["x"]}, TypeError, "names must map text"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        mg.draw_dot(**{"root": Value(1)} | arguments)


TRAPS = [*"\\]<>&\"'{}|; \n\0", "\\N", "\\G", "&amp;", "&#93;", "<B>", "]]>", "-->", "\ud800"]
LABELS = st.text() | st.lists(st.sampled_from(TRAPS) | st.characters()).map("".join)


@settings(max_examples=20)
@given(st.lists(LABELS, min_size=100, max_size=100))
@example(["P(y|x) {k}", " ", "&" * 20_000, "]" * 20_000, "\\", "a\\", *TRAPS])
def test_any_label_stays_text(labels):
    leaves = [Value(1, label=label) for label in labels]
    ops = [Value(1, (leaf,), label) for leaf, label in zip(leaves, labels)]
    nodes = read(mg.draw_dot(ops, detail="ops")).nodes
    assert [node.title for node in nodes] == [f"n{i}" for i in range(2 * len(labels))]
    for label, node in zip(labels, nodes[::2]):
        shown, label = "".join(node.texts[:-2]), label.strip()
        assert len(shown) == min(len(label), 64)
        if len(label) <= 64:
            assert all(a == b if b.isprintable() else a in " \ufffd" for a, b in zip(shown, label))
