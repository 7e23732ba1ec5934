"""Fitting the networks."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pantheon360.arrays import Array, Floats, Ints
from pantheon360.reconstruct.stereo.sweep.networks import WEIGHTS, trained

from .examples import Examples

HIDDEN = {"prior": (48, 24), "match": (32, 16), "border": (32, 24), "belief": (32, 16)}


class Networks:
    """Each fit goes on from the last, and ends by writing the weights that the engine reads."""

    def __init__(self, indoors: bool) -> None:
        torch.manual_seed(0)
        self.networks, self.file = nn.ModuleDict(), WEIGHTS[indoors]

    def fit_planes(self, examples: Examples, steps: int) -> None:
        """By a softmax over each patch's planes. The prior must also stand alone, so that matching adds evidence."""
        prior, match = self._network("prior", examples.priors, 1), self._network("match", examples.matches, 1)

        def loss(priors: Tensor, matches: Tensor, present: Tensor, log_weights: Tensor, log_truths: Tensor) -> Tensor:
            alone = (prior(priors)[..., 0] * present[:, None, :, 0]).sum(-1) + log_weights
            both = alone + (match(matches)[..., 0] * present[:, None]).sum((-1, -2))
            own, joint = ((each.logsumexp(1) - (each + log_truths).logsumexp(1)).mean() for each in (alone, both))
            return 0.2 * own + 0.8 * joint

        self._fit("planes", loss, examples, 32, steps)

    def fit_borders(self, features: Floats, kinds: Ints, steps: int) -> None:
        border = self._network("border", features, 10)

        def loss(features: Tensor, kinds: Tensor) -> Tensor:
            return nn.functional.cross_entropy(nn.functional.pad(-border(features), (0, 1)), kinds.long())

        self._fit("borders", loss, (features, kinds), 512, steps)

    def fit_beliefs(self, signs: Floats, right: Floats, steps: int) -> None:
        belief = self._network("belief", signs, 1)

        def loss(signs: Tensor, right: Tensor) -> Tensor:
            return nn.functional.binary_cross_entropy_with_logits(belief(signs)[:, 0], right)

        self._fit("beliefs", loss, (signs, right), 512, steps)

    def _network(self, name: str, inputs: Floats, outputs: int) -> nn.Module:
        if name not in self.networks:
            pairs = pairwise((inputs.shape[-1], *HIDDEN[name], outputs))
            self.networks[name] = nn.Sequential(
                *[part for pair in pairs for part in (nn.Linear(*pair), nn.ReLU())][:-1]
            )
        return self.networks[name]

    def _fit(self, what: str, loss: Callable[..., Tensor], data: Sequence[Array], batch: int, steps: int) -> None:
        optimizer = torch.optim.AdamW(self.networks.parameters(), weight_decay=0.01, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps, pct_start=0.1)
        tensors, losses = [torch.from_numpy(each) for each in data], []
        for _ in range(steps):
            chosen = torch.randint(len(tensors[0]), (batch,))
            value = loss(*(each[chosen].float() for each in tensors))
            optimizer.zero_grad()
            value.backward()
            optimizer.step()
            schedule.step()
            losses.append(value.item())
        print(f"{what}: {len(tensors[0])} examples, loss {np.mean(losses[-steps // 10 :]):.3f}", flush=True)
        weights: dict[str, Any] = {
            f"{name}.{number}": torch.vstack([layer.weight.T, layer.bias]).detach().numpy()
            for name, network in self.networks.items()
            for number, layer in enumerate(each for each in network.children() if isinstance(each, nn.Linear))
        }
        np.savez(self.file, **weights)
        trained.cache_clear()
