"""Fitting the network."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from pantheon360.reconstruct.stereo.refinement.candidates import COUNT
from pantheon360.reconstruct.stereo.refinement.inputs import Offer
from pantheon360.reconstruct.stereo.refinement.network import HOPS, PER_PIXEL, SHAPE, WAYS, Verdict, read_outputs

from ..unet_fitting import Network, Optimiser
from .examples import Example, make_example, window_of
from .lessons import Lesson

THREADS, WINDOWS = 2, 3  # each thread takes so many windows in a step
POOL, RENEWAL = 120, 8  # examples that are held, and the steps after which each thread replaces one
RATE = 0.008


def _penalty(errors: Tensor, scale: float) -> Tensor:
    """It grows ever more slowly, so that a pixel in doubt takes one side of an outline and not the middle."""
    return (errors.abs() / scale + 1).sqrt() - 1


def losses(outputs: Tensor, batch: Example) -> Tensor:
    """[5]: of the nearness, its slopes, the plane that faces the true way, the choice, and the rightness."""
    verdict: Verdict = read_outputs(outputs.float(), Offer(batch.candidates, batch.ways), torch, torch.softmax)
    errors, misses = verdict.nearness[:, None] - batch.truth, verdict.choices - batch.truth
    slopes = sum(
        (_penalty(each[..., step:] - each[..., :-step], 0.01 * step**0.5) * weights[..., step:]).mean()
        for each, weights in ((errors, batch.weights), (errors.mT, batch.weights.mT))
        for step in (1, 4)
    )
    # Of equally good choices, the photo's own is to be kept, or a plane that faces the true way.
    favoured = torch.cat([torch.ones_like(batch.truth), torch.zeros_like(batch.candidates[:, 1:]), batch.facings], 1)
    merits = (0.6 + 0.4 * favoured) / (1 + (misses.detach() / 0.04) ** 2)
    rightness = verdict.rightness[:, None], 1 / (1 + (errors.detach() / 0.05) ** 2)
    maps = [
        _penalty(errors, 0.03),
        0.3 * _penalty((misses[:, COUNT:] * batch.facings).sum(1, keepdim=True), 0.03),
        -0.1 * ((verdict.chances * merits).sum(1, keepdim=True) + 0.02).log(),
        0.1 * functional.binary_cross_entropy_with_logits(*rightness, reduction="none"),
    ]
    nearness, *rest = ((each * batch.weights).mean() for each in maps)
    return torch.stack([nearness, 0.15 * slopes, *rest])


def batch_of(examples: Sequence[Example]) -> Example:
    inputs = torch.stack([each.inputs.permute(1, 2, 0) for each in examples])
    return Example(inputs, *(torch.stack(each) for each in list(zip(*examples, strict=True))[1:]))


def new_network(example: Example) -> Network:
    """It starts by changing nothing."""
    network = Network(SHAPE)
    network(batch_of([example]).inputs[:, :16, :16].float())
    with torch.no_grad():
        biases = network.biases["head"]
        biases[:4], biases[4 * COUNT : 4 * (COUNT + 3)] = 4, 2
        biases[4 * PER_PIXEL + 3 :].view(len(HOPS), WAYS, 3)[:, 0] = torch.arange(len(HOPS), 0, -1)[:, None]
    return network


def fit(lessons: Sequence[Lesson], steps: int, file: Path) -> None:
    """Write the weights to `file`."""
    torch.manual_seed(0)
    rng, history = np.random.default_rng(0), []

    def example(rng: Generator) -> Example:
        return make_example(lessons[rng.integers(len(lessons))], rng)

    def gradients(rng: Generator) -> tuple[Tensor, ...]:
        batch = batch_of([window_of(pool[each], rng) for each in rng.integers(len(pool), size=WINDOWS)])
        with torch.autocast("cpu"):
            outputs = network(batch.inputs)
        history.append((parts := losses(outputs, batch)).tolist())
        return torch.autograd.grad(parts.sum() / THREADS, parameters)

    # So small a network is quicker with a batch for each core than with all cores on each layer.
    with ThreadPoolExecutor(THREADS, initializer=torch.set_num_threads, initargs=(1,)) as threads:
        pool = list(threads.map(example, rng.spawn(min(POOL, len(lessons)))))
        network = new_network(pool[0])
        optimiser, parameters = Optimiser(network, RATE, steps), [*network.kernels.values(), *network.biases.values()]
        for step in range(steps):
            if (step + 1) % RENEWAL == 0:
                pool = [*pool[THREADS:], *threads.map(example, rng.spawn(THREADS))]
            for parameter, *parts in zip(parameters, *threads.map(gradients, rng.spawn(THREADS)), strict=True):
                parameter.grad = sum(parts)
            optimiser.take(step)
            if (step + 1) % 500 == 0 or step + 1 == steps:
                print(f"step {step + 1}: losses {np.mean(history[-1000:], 0).round(3)}", flush=True)
                network.save(file)
