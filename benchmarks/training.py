"""Training an MLP with shuffled batches. All contenders start from the same weights."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from timing import Job

LR = 0.01


@dataclass
class Task:
    sizes: tuple
    activation: str
    batch: int
    rows: int
    epochs: int
    adam: bool = False

    def __post_init__(self):
        rng = np.random.default_rng(0)
        self.classify = self.sizes[-1] > 1
        if self.sizes[0] == 64:
            from sklearn.datasets import load_digits

            X, y = load_digits(return_X_y=True)
            self.X, self.y = X[: self.rows] / 16, y[: self.rows]
        else:
            self.X = rng.normal(size=(self.rows, self.sizes[0]))
            product = np.tanh(self.X[:, 0] * self.X[:, 1])
            self.y = self.X[:, : self.sizes[-1]].argmax(axis=1) if self.classify else product
        self.weights = [
            (rng.normal(size=(nout, nin)) / nin**0.5, np.zeros(nout))
            for nin, nout in pairwise(self.sizes)
        ]


def ours(task):
    import micrograd as mg
    from micrograd import nn, optim

    model = nn.MLP(task.sizes[0], task.sizes[1:], activation=task.activation)
    optimizer = (optim.Adam if task.adam else optim.SGD)(model.parameters(), LR)
    model.load_state_dict(
        {
            f"layers.{i}.{name}": array
            for i, layer in enumerate(task.weights)
            for name, array in zip(("weight", "bias"), layer)
        }
    )
    loss = nn.cross_entropy if task.classify else nn.mse_loss
    fit = partial(
        mg.fit, model, task.X, task.y, loss=loss, optimizer=optimizer, batch_size=task.batch
    )
    return lambda epochs, shuffle: fit(epochs=epochs, shuffle=shuffle, seed=0).loss


def with_jax(task):
    import jax
    import jax.numpy as jnp

    activation = getattr(jax.nn, task.activation)

    def loss(weights, x, y):
        for w, b in weights[:-1]:
            x = activation(x @ w + b)
        out = x @ weights[-1][0] + weights[-1][1]
        if task.classify:
            return -jnp.take_along_axis(jax.nn.log_softmax(out), y[:, None], 1).mean()
        return jnp.mean((out[:, 0] - y) ** 2)

    def step(state, batch):
        weights, mean, square, t = state
        value, gradient = jax.value_and_grad(loss)(weights, *batch)
        if task.adam:
            t += 1
            mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
            square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, gradient)
            gradient = jax.tree.map(
                lambda m, s: m / (1 - 0.9**t) / (jnp.sqrt(s / (1 - 0.999**t)) + 1e-8), mean, square
            )
        return (jax.tree.map(lambda w, g: w - LR * g, weights, gradient), mean, square, t), value

    @partial(jax.jit, static_argnums=(3, 4))
    def train(weights, X, y, epochs, shuffle):
        def epoch(state, key):
            order = jax.random.permutation(key, len(X)) if shuffle else jnp.arange(len(X))
            order = order.reshape(-1, task.batch)
            state, losses = jax.lax.scan(step, state, (X[order], y[order]))
            return state, losses.mean()

        zeros = jax.tree.map(jnp.zeros_like, weights) if task.adam else None
        keys = jax.random.split(jax.random.key(0), epochs)
        return jax.lax.scan(epoch, (weights, zeros, zeros, 0.0), keys)

    data = jax.device_put(([(w.T.copy(), b) for w, b in task.weights], task.X, task.y))
    return lambda epochs, shuffle: jax.block_until_ready(train(*data, epochs, shuffle))[1]


def with_torch(task):
    import torch
    from torch.nn import functional

    weights = [[torch.tensor(a, requires_grad=True) for a in layer] for layer in task.weights]
    kind = torch.optim.Adam if task.adam else torch.optim.SGD
    optimizer = kind([a for layer in weights for a in layer], LR, fused=True)
    X, y = torch.tensor(task.X), torch.tensor(task.y)

    def step(rows):
        x = X[rows]
        for layer in weights[:-1]:
            x = getattr(torch, task.activation)(functional.linear(x, *layer))
        out = functional.linear(x, *weights[-1])
        loss = (
            functional.cross_entropy(out, y[rows])
            if task.classify
            else functional.mse_loss(out[:, 0], y[rows])
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    def train(epochs, shuffle):
        orders = ((torch.randperm if shuffle else torch.arange)(len(X)) for _ in range(epochs))
        return [np.mean([step(rows) for rows in order.split(task.batch)]) for order in orders]

    return train


BUILDERS = {
    "micrograd": (ours, "micrograd.training"),
    "JAX": (with_jax, "jax"),
    "PyTorch": (with_torch, "torch"),
}


def job(settings, contender):
    task, (build, module) = Task(*settings), BUILDERS[contender]
    __import__(module)
    epochs = min(task.epochs, 2) if contender == "PyTorch" else task.epochs
    return Job(
        build=lambda: partial(build(task), epochs, True),
        steps=epochs * task.rows // task.batch,
        check=lambda: build(task)(2, False),  # the losses of two epochs in order
    )


CASES = {
    f"fit: {name}": (partial(job, settings), ["JAX", "PyTorch"])
    for name, settings in {
        "2-2-1 tanh, batch 1": ((2, 2, 1), "tanh", 1, 100, 1000),
        "2-16-16-1 relu, batch 1": ((2, 16, 16, 1), "relu", 1, 100, 500),
        "2-16-16-1 relu, batch 100": ((2, 16, 16, 1), "relu", 100, 100, 4000),
        "digits 64-32-10, batch 32": ((64, 32, 10), "relu", 32, 1440, 100),
        "digits 64-32-10, batch 32, Adam": ((64, 32, 10), "relu", 32, 1440, 100, True),
        "10-50-30-3 sigmoid, batch 10": ((10, 50, 30, 3), "sigmoid", 10, 500, 100),
        "20-100-1 tanh, batch 256": ((20, 100, 1), "tanh", 256, 2048, 50),
        "128-128-10, batch 32": ((128, 128, 10), "relu", 32, 2048, 20),
        "300-128-10, batch 32": ((300, 128, 10), "relu", 32, 2048, 20),
        "784-128-10, batch 32": ((784, 128, 10), "relu", 32, 2048, 20),
        "784-128-10, batch 512": ((784, 128, 10), "relu", 512, 2048, 20),
    }.items()
}
