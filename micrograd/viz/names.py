"""Names for nodes: from labels, from the user's mapping, and from a model's structure."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any

from micrograd import tree
from micrograd.engine import Value
from micrograd.module import Module, walk
from micrograd.viz.network import Layer
from micrograd.viz.notation import plain

type Names = Mapping[str, Any] | None


def find_names(
    order: Sequence[Value], layers: Sequence[Layer], mapping: Names
) -> tuple[dict[Value, str], set[Value]]:
    """Name the layers and neurons. Return the names of Values, and the set of parameters."""
    given, paths = _search({} if mapping is None else mapping)
    names: dict[Value, str] = {}
    parameters = {v for v in order if v._role == "parameter" or v in paths}
    for i, layer in enumerate(layers):
        owners = [_owner(paths.get(neuron.weights[0], "")) for neuron in layer.neurons]
        parents = {owner.rpartition(".")[0].removesuffix(".neurons") for owner in owners}
        layer.name = (len(parents) == 1 and parents.pop()) or f"layer{i}"
        for j, (neuron, owner) in enumerate(zip(layer.neurons, owners)):
            neuron.name = owner or f"{layer.name}.neuron{j}"
            for k, weight in enumerate(neuron.weights):
                names.setdefault(weight, f"{neuron.name}.w{k}")
            for bias in neuron.bias:
                names.setdefault(bias, f"{neuron.name}.b")
            for call in neuron.calls:
                names |= {call[0]: f"{neuron.name}.pre", call[-1]: f"{neuron.name}.out"}
    labels = {v: plain(v.label) for v in order if v.label}
    return names | given | paths | _direct(mapping or {}) | labels, parameters


def fresh_names(taken: Collection[str]) -> Iterator[str]:
    """v1, v2 and so on, for values that a formula must mention but that have no name."""
    return (name for i in count(1) if (name := f"v{i}") not in taken)


def _owner(path: str) -> str:
    """The path of a neuron, given that of one of its weights."""
    return path.rpartition(".w.")[0]


def _direct(mapping: Mapping[str, Any]) -> dict[Value, str]:
    """The first name under which each Value stands in the mapping itself."""
    return {x: name for name, x in reversed(_public(mapping)) if isinstance(x, Value)}


def _public(mapping: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The entries, without the `_`, `_3` and `Out` in which a notebook keeps old results."""
    if not isinstance(mapping, Mapping) or not all(isinstance(name, str) for name in mapping):
        raise TypeError(
            'names must map text to Values, lists or models, as locals() or {"x": x} does; '
            f"got {mapping!r:.60}"
        )
    return [(plain(k), x) for k, x in mapping.items() if k != "Out" and not k.startswith("_")]


def _search(mapping: Mapping[str, Any]) -> tuple[dict[Value, str], dict[Value, str]]:
    """The shortest name of each Value in containers, and the path of each one in models."""
    given: dict[Value, str] = {}
    paths: dict[Value, str] = {}
    seen = {id(mapping): mapping}
    queue = deque((name, x, 0) for name, x in _public(mapping))
    models = []
    while queue:
        name, x, depth = queue.popleft()
        if isinstance(x, Value):
            given.setdefault(x, name)
        elif id(x) not in seen:
            seen[id(x)] = x
            if isinstance(x, Module):
                models.append([(f"{name}.{p}", v) for p, v in walk(x) if isinstance(v, Value)])
            elif depth < 3:
                queue += ((f"{name}[{plain(key)}]", item, depth + 1) for key, item in _items(x))
    for model in sorted(models, key=len):  # a whole model has the last word over its parts
        paths |= {v: plain(path) for path, v in model}
    return given, paths


def _items(x: Any) -> Iterable[tuple[Any, Any]]:
    """What a container holds, unless it starts like a table of plain data, which may be huge."""
    if isinstance(x, dict):
        return x.items()
    if isinstance(x, list | tuple) or (tree.is_array(x) and x.dtype == object and x.ndim):
        plain_data = all(isinstance(item, int | float | str) for item in islice(x, 16))
        return () if plain_data else enumerate(x)
    return ()
