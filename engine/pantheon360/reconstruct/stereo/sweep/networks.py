"""The multilayer perceptrons that turn features into costs. `benchmarks.sweep_training` makes their weights."""

from functools import cache
from pathlib import Path

import numpy as np

from pantheon360.arrays import Floats
from pantheon360.files import read_arrays

WEIGHTS = {True: Path(__file__).with_name("indoors.npz"), False: Path(__file__).with_name("outdoors.npz")}
Layers = list[Floats]  # each [inputs + 1, outputs], with the bias last


@cache
def trained(indoors: bool) -> dict[str, Layers]:
    networks: dict[str, Layers] = {}
    for name, layer in sorted(read_arrays(WEIGHTS[indoors]).items()):
        networks.setdefault(name.partition(".")[0], []).append(layer)
    return networks


def run_network(name: str, features: Floats, indoors: bool) -> Floats:
    """[N, outputs] from float32 `features` [N, inputs]."""
    values = features.T  # along rows, NumPy adds the bias several times as fast
    for number, layer in enumerate(trained(indoors)[name]):
        values = layer[:-1].T @ (np.maximum(values, 0, out=values) if number else values)
        values += layer[-1:].T
    return values.T
