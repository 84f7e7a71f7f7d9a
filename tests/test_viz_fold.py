"""Folding: large graphs become small pictures, and every value stays in one of their boxes."""

import math
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import micrograd as mg
from micrograd import Value, nn
from micrograd.viz.graph import Graph
from micrograd.viz.view import View


def view(root, detail=None):
    """The view of a graph, checked to drop no value and no dependency, and to have no cycle."""
    seen = View(Graph(root), detail)
    assert Counter(v for n in seen.nodes for v in n.box.values) == Counter(seen.graph.order)
    place = {v: i for i, node in enumerate(seen.nodes) for v in node.box.values}
    drawn = {(int(e.source.id[1:]), int(e.target.id[1:])) for e in seen.edges}
    needed = {
        (place[operand], place[v])
        for v in seen.graph.order
        for operand in v._operands()
        if isinstance(operand, Value) and operand._role != "parameter"
    }
    assert {(a, b) for a, b in needed if a != b} <= drawn
    assert all(a < b for a, b in drawn)
    return seen


def kinds(seen):
    return Counter(node.box.kind for node in seen.nodes)


def notes(seen):
    return [text for node in seen.nodes for text in (node.op, *node.notes)]


@pytest.mark.parametrize(
    ("sizes", "detail"), [([2, 1], "ops"), ([4, 4, 1], "neurons"), ([16, 16, 1], "layers")]
)
def test_the_default_is_the_finest_legible_detail(sizes, detail):
    assert view(nn.MLP(2, sizes)([Value(1), Value(2)])).detail == detail


def test_detail_on_request():
    y = nn.MLP(2, [3, 3, 1])([Value(1), Value(2)])
    assert kinds(view(y, "ops")) == {"leaf": 27, "op": 13}
    assert kinds(view(y, "neurons")) == {"leaf": 2, "neuron": 7}
    assert kinds(view(y, "layers")) == {"leaf": 2, "layer": 3}


def test_a_wide_network_is_four_boxes_and_says_when_it_is_too_large_for_its_ops():
    loss = nn.cross_entropy(nn.MLP(784, [64, 10])([Value(1) for _ in range(784)]), 3)
    seen = view(loss)
    assert len(seen.nodes) == 4
    assert {"784 inputs", "64 ReLU neurons", "50,240 parameters"} <= set(notes(seen))
    assert "too many ops: drawn as neurons" in mg.draw_dot(loss, detail="ops").source


def test_a_layer_shows_its_gradient_and_the_share_of_units_dead_on_every_sample():
    layer = nn.Layer(1, 4)
    for neuron, w in zip(layer.neurons, (1, -1, 0, 2)):
        neuron.w[0].data = w
    loss = mg.sum([*layer([3.0]), *layer([-4.0])])
    assert view(loss, "layers").nodes[0].gradient == "grad ?"
    loss.backward()
    node = view(loss, "layers").nodes[0]
    assert node.notes[-2:] == ["1 input, 2 samples", "25% dead"]
    assert node.gradient == f"grad norm {math.hypot(3, 1, -4, 1, 3, 1):.3g}"


def test_vanishing_gradients_thin_the_edges_of_a_deep_network():
    y = nn.MLP(8, [8] * 29 + [1], activation="sigmoid", rng=0)([0.5] * 8)
    y.backward()
    seen = view(y)
    assert kinds(seen) == {"layer": 30}
    assert seen.edges[0].amount.size < 1e-9 * seen.edges[-1].amount.size


def test_an_edge_into_a_neuron_has_the_derivative_through_it():
    x, neuron = Value(0.5), nn.Neuron(1, activation=lambda z: z * z.sigmoid(), rng=0)
    y = neuron([x])
    y.backward()
    seen = view(y, "neurons")
    assert kinds(seen) == {"leaf": 1, "neuron": 1}
    assert (seen.edges[0].partial, seen.edges[0].flow) == pytest.approx((x.grad, x.grad))


@pytest.mark.parametrize("loss", [nn.mse_loss, nn.hinge_loss, nn.binary_cross_entropy_with_logits])
def test_activations_join_their_neurons_and_the_loss_does_not(loss):
    model = nn.MLP(2, [3, 1], activation=lambda z: (0.5 * z).tanh() + 1)
    layers = view(loss(model([1.0, 2.0]), 1)).graph.layers
    assert [[len(n.calls[0]) for n in layer.neurons] for layer in layers] == [[4, 4, 4], [1]]


@pytest.mark.parametrize("add_up", [sum, mg.sum])
@pytest.mark.parametrize("wrap", [float, Value])
def test_the_samples_of_a_batch_are_stacked(add_up, wrap):
    model = nn.MLP(2, [16, 1])
    losses = [nn.mse_loss(model([wrap(i % 7), wrap(1)]), i) for i in range(50)]
    seen = view(add_up(losses) / 50)
    assert len(seen.nodes) <= 7
    assert sum("50 samples" in note for note in notes(seen)) == 4


def test_a_long_chain_folds_with_its_count_and_its_derivative():
    y = x = Value(1)
    for _ in range(100_000):
        y = y * 1.0001
    y.backward()
    seen = view(y)
    assert [node.op for node in seen.nodes[2:5]] == ["× 1.0001", "99,996 ops", "× 1.0001"]
    assert math.prod(edge.partial for edge in seen.edges) == pytest.approx(x.grad)


def test_a_long_sum_folds():
    x = Value(1)
    seen = view(sum(x * i for i in range(2000)))
    assert notes(seen) == ["", "× …", "2,000 alike", "sum", "2,000 additions"]


def test_a_layer_that_runs_on_its_own_results_is_drawn_each_time():
    layer, h = nn.Layer(3, 3), [1.0, 2.0, 3.0]
    for _ in range(3):
        h = layer(h)
    seen = view(h, "layers")
    assert kinds(seen) == {"layer": 3}
    assert notes(seen).count("12 shared parameters") == 2


def test_a_nan_inside_a_fold_marks_it():
    y = Value(-1)
    for i in range(100):
        y = y.log() if i == 50 else y * 2
    assert [node.op for node in view(y).nodes if node.first_nan] == ["96 ops"]


@settings(max_examples=60)
@given(st.integers(), st.integers(1, 600), st.sampled_from([None, "ops", "neurons", "layers"]))
def test_any_graph_folds_to_a_bounded_picture(seed, size, detail):
    rng = random.Random(seed)
    layer, reach = nn.Layer(2, 2, rng=rng), rng.choice([1, 3, 50])
    nodes = [Value(1)]
    steps = [
        lambda a, b: a + b,
        lambda a, b: a * Value(0.5),
        lambda a, b: a.tanh(),
        lambda a, b: mg.sum([a.sin(), b.sin(), (a * b).sin()]),
        lambda a, b: mg.dot(layer([a, b]), [a, 2.0]),
    ]
    steps = rng.sample(steps, rng.randint(1, len(steps)))
    for _ in range(size):
        nodes.append(rng.choice(steps)(*rng.choices(nodes[-reach:], k=2)))
    nodes[-1].backward()
    assert len(view(nodes[-reach:], detail).nodes) <= (500 if detail else 120)
