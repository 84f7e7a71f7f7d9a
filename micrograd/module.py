"""`Module`: finding a model's parameters, and saving and loading them."""

from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

lazy import numpy as np

from micrograd import tree
from micrograd.engine import NOT_COMPUTED, Value

watching: ContextVar[list[tuple[Module, Value, Any]] | None] = ContextVar("watching", default=None)
"""While `activations` runs, the list to which each neuron adds (itself, pre-activation, output)."""


class Module:
    """The base of models. It finds Values and Modules in attributes, lists, dicts and arrays."""

    __module__ = "micrograd.nn"

    def named_parameters(self) -> list[tuple[str, Value]]:
        """Each parameter once, with its path, such as `layers.0.neurons.2.w.1`."""
        paths = {x: path for path, x in walk(self) if isinstance(x, Value)}
        return [(paths.get(p, f"parameters.{i}"), p) for i, p in enumerate(self.parameters())]

    def parameters(self) -> list[Value]:
        """Each parameter once. A Value that ops made, such as a stored output, is not one."""

        def enter(x: Any) -> bool:
            if isinstance(x, Module):  # a part that overrides this method has its own say
                return x is self or type(x).parameters is Module.parameters
            return type(x) is not list or not all(map(_is_parameter, x))  # rows go in whole

        found: dict[Value, None] = {}
        for _, x in walk(self, enter):
            if isinstance(x, Value):
                found[x] = None
            elif not enter(x):
                found |= dict.fromkeys(x.parameters() if isinstance(x, Module) else x)
        return list(found)

    def zero_grad(self) -> None:
        """Set every parameter's gradient to 0."""
        for p in self.parameters():
            p.grad = NOT_COMPUTED

    def activations(self, *inputs: Any) -> dict[str, Any]:
        """Run the model, and return its `"output"` and each neuron's nodes by name.

        The names are like `layers.0.neurons.1.pre` for the weighted sum and `….out` for the
        neuron's output; `layers.0.pre` and `layers.0.out` list those of a whole layer. A neuron
        that runs again adds `….pre.1`, `….pre.2` and so on.
        """
        fired: list[tuple[Module, Value, Any]] = []
        with watching.set(fired):
            found = {"output": self(*inputs)}  # type: ignore[operator]
        prefixes = {id(x): f"{path}." if path else "" for path, x in walk(self)}
        runs: dict[int, int] = {}
        for neuron, pre, out in fired:
            if id(neuron) in prefixes:
                run = runs[id(neuron)] = runs.get(id(neuron), -1) + 1
                prefix, suffix = prefixes[id(neuron)], f".{run}" if run else ""
                layer, in_layer, _ = prefix.rpartition("neurons.")
                for name, node in [(f"pre{suffix}", pre), (f"out{suffix}", out)]:
                    found[prefix + name] = node
                    if in_layer:
                        found.setdefault(layer + name, []).append(node)
        return found

    def state_dict(self, *, grad: bool = False) -> dict[str, Any]:
        """The parameters' data, or gradients, as NumPy arrays by name, laid out as PyTorch's."""
        return {
            name: np.reshape([p.grad if grad else p.data for p in block.flat], block.shape)
            for name, block in self._blocks().items()
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Set the parameters from what `state_dict` gave. If it does not fit, nothing changes."""
        if not isinstance(state, Mapping):
            raise TypeError(f"expected arrays by name, as from np.load(path); got {state!r:.60}")
        blocks = self._blocks()
        if blocks.keys() != set(state):
            missing, extra = sorted(blocks.keys() - set(state)), sorted(set(state) - blocks.keys())
            raise ValueError(f"the state does not fit: missing {missing}, unexpected {extra}")
        arrays = {name: np.asarray(state[name]) for name in blocks}
        for name, array in arrays.items():
            if array.shape != blocks[name].shape:
                raise ValueError(f"{name} must have shape {blocks[name].shape}, got {array.shape}")
            if array.dtype.kind not in "biuf":
                raise TypeError(f"{name} must hold real numbers, got {array.dtype}")
        for name, array in arrays.items():
            for p, x in zip(blocks[name].flat, array.ravel().tolist()):
                p.data = x

    def _arrays(self) -> dict[str, Any]:
        """The parameters that this module itself stores as whole arrays, by name."""
        return {}

    def _blocks(self) -> dict[str, Any]:
        """Every parameter, in object arrays named as in `state_dict`."""
        blocks: dict[str, Any] = {}
        placed: set[Value] = set()
        for path, x in [*walk(self), *self.named_parameters()]:
            named = x._arrays() if isinstance(x, Module) else {"": x}
            for name, nest in named.items():
                block = _block(nest)
                if block is not None and not placed.issuperset(block.flat):
                    blocks[".".join(filter(None, (path, name)))] = block
                    placed.update(block.flat)
        return blocks


def _block(nest: Any) -> Any:
    """A parameter or a rectangular nest of them as an object array; None for anything else."""
    leaves, shape = tree.flatten(nest)
    if not leaves or [*shape.others()] or not all(map(_is_parameter, leaves)):
        return None
    try:
        block = np.array(nest, dtype=object)
    except ValueError:
        return None
    return block if block.size == len(leaves) and all(map(_is_parameter, block.flat)) else None


def _is_parameter(x: object) -> bool:
    return isinstance(x, Value) and x._rule is None


def walk(root: Module, enter: Callable[[Any], bool] = lambda _: True) -> Iterator[tuple[str, Any]]:
    """Each module, container and parameter under `root`, once, with its dotted path."""
    seen: set[int] = set()
    keep = []  # so that no id is used again
    stack: list[tuple[str, Any]] = [("", root)]
    while stack:
        path, x = stack.pop()
        if id(x) in seen:
            continue
        children: Any
        if isinstance(x, Value):
            if x._rule is None:
                seen.add(id(x))
                yield path, x
            continue
        if isinstance(x, Module):
            children = vars(x).items()
        elif isinstance(x, dict):
            children = x.items()
        elif isinstance(x, list | tuple) or (tree.is_array(x) and x.dtype == object and x.ndim):
            children = enumerate(x)
        else:
            continue
        seen.add(id(x))
        keep.append(x)
        yield path, x
        if enter(x):
            prefix = f"{path}." if path else ""
            stack += reversed([(f"{prefix}{name}", child) for name, child in children])
