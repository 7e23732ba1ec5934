"""What other photos tell about one photo's layout, and bending the layout to it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.reconstruct.layout.cues import to_lab

WIDTH = 256
CONTRAST = 2.0  # the Lab difference between neighbouring pixels that cuts their tie to a third
LEAST_TIE = 0.002
REACH = np.radians(30)  # how far a point's pull carries over one colour


@dataclass(frozen=True)
class Measured:
    """In one camera's axes."""

    points: Floats  # [P, 3] on its surfaces
    weights: Floats  # [P] 0 to 1: how well each one's distance is known
    cameras: Floats  # [C, 3] other photos' positions, in plain sight of it

    def joined(self, other: "Measured") -> "Measured":
        return Measured(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def transformed(self, matrix: Floats) -> "Measured":
        return Measured(self.points @ matrix.T, self.weights, self.cameras @ matrix.T)


NOTHING = Measured(np.zeros((0, 3)), np.zeros(0), np.zeros((0, 3)))


def nearer_by(photo: Bytes, walls: Floats, measured: Measured) -> Floats:
    """The factor [h, w] by which what a level `photo` shows is nearer than the `walls`, inverse distances [COLUMNS].

    Each point's own factor spreads over what has its colour, and fades to 1.
    """
    lab = sphere.blur(sphere.resize(to_lab(photo), WIDTH) * np.array([0.5, 1, 1], np.float32), 0.5).reshape(-1, 3)
    numbers = np.arange(len(lab)).reshape(-1, WIDTH)
    first = np.append(numbers, numbers[:-1])
    second = np.append(np.roll(numbers, 1, 1), numbers[1:])
    ties = LEAST_TIE + np.exp(-np.linalg.norm(lab[first] - lab[second], axis=1) / CONTRAST)
    graph = sparse.coo_array((ties, (first, second)), (len(lab),) * 2)
    pixels = sphere.look_up(numbers, measured.points)
    wall = sphere.look_up(np.broadcast_to(walls, (len(walls) // 2, len(walls))), measured.points)
    factors = -np.log(wall * np.hypot(*measured.points[:, ::2].T))
    pulls = np.bincount(pixels, measured.weights, len(lab)) + (2 * np.pi / WIDTH / REACH) ** 2 * ties.mean()
    system = sparse.csgraph.laplacian((graph + graph.T).tocsc()) + sparse.diags_array(pulls)
    spread = sparse.linalg.spsolve(system.tocsc(), np.bincount(pixels, measured.weights * factors, len(lab)))
    return np.exp(spread).reshape(numbers.shape).astype(np.float32)
