"""The single-view network's guesses about each segment, as features. Lengths are in camera heights."""

import numpy as np

from pantheon360.arrays import Floats, Ints
from pantheon360.reconstruct.layout.single_view import ACROSS_X, ACROSS_Y, FLOOR, TOP, UNDERSIDE, Surfaces
from pantheon360.reconstruct.shapes import bump, soft_sign

EXAMPLES = 600  # the most segments by which guesses are corrected
NEARBY = 0.4  # radians


class Guesses:
    def __init__(self, surfaces: Surfaces, ways: Floats, found: Floats, beliefs: Floats) -> None:
        """`surfaces` [S] lie along `ways` [S, 3] in the room's axes. So do the log inverse distances `found` [S]."""
        self.surfaces, self.chances = surfaces, surfaces.chances
        kinds = np.column_stack(np.broadcast_arrays(ACROSS_X, ACROSS_Y, np.where(ways[:, 2] > 0, UNDERSIDE, TOP)))
        self._log_inverses, self._spreads, self._chances = (
            np.take_along_axis(each, kinds, 1) for each in (surfaces.log_inverses, surfaces.spreads, self.chances)
        )
        self._likeliest = surfaces.likeliest
        self._corrections, self._support = self._corrected(ways, found, beliefs)

    def _corrected(self, ways: Floats, found: Floats, beliefs: Floats) -> tuple[Floats, Floats]:
        """[S, 3] each: what nearby guesses of a kind have proved to lack, and from 0 to 1 how many those are."""
        some, structure = np.s_[:: len(ways) // EXAMPLES + 1], self.surfaces.structure
        errors = found[some, None] - self._log_inverses[some]
        weights = beliefs[some, None] ** 2 * self._chances[some] * bump(errors, 0.3) ** 2
        nearby = np.exp((ways @ ways[some].T - 1) * np.float32(NEARBY**-2))
        nearby *= bump(structure[:, None] - structure[some], 0.3)
        totals, sums = np.hsplit(nearby @ np.hstack([weights, weights * errors]), 2)
        return sums / (totals + 0.2), totals / (totals + 2)

    def of_rows(self) -> list[Floats]:
        """Each broadcasts to [S, 3], for each segment and orientation."""
        floor = self.chances[:, FLOOR, None]
        own = self._chances + floor * np.array([0, 0, 1], np.float32)
        whole = [floor, self.chances[:, TOP, None], self.chances[:, UNDERSIDE, None], self.surfaces.structure[:, None]]
        return [own, np.log(own + 0.01) / 2 + 1, np.log(self._spreads) + 2, self._support, *whole]

    def of_cells(self, rows: Ints, log_distances: Floats, on_floor: Floats) -> list[Floats]:
        """Each [C], for planes at `log_distances` [C] in the `rows` [C] of a volume. `on_floor` is from 0 to 1."""
        segments = rows // 3
        past = log_distances + self._log_inverses.ravel()[rows]
        near = bump(past / self._spreads.ravel()[rows], 1.5)
        return [
            near,
            near * self._chances.ravel()[rows],
            soft_sign(past, 0.15),
            bump(corrected := past + self._corrections.ravel()[rows], 0.05) * self._chances.ravel()[rows],
            soft_sign(corrected, 0.1),
            soft_sign(log_distances + self._likeliest[segments], 0.3),
            on_floor * self.chances[segments, FLOOR],
        ]

    def of_borders(self, first: Ints, second: Ints) -> list[Floats]:
        """Each [B, ...]"""
        structure = self.surfaces.structure
        return [
            soft_sign(self._likeliest[second] - self._likeliest[first], 0.15),
            3 * (self.chances[second] - self.chances[first]),
            self.chances[second] + self.chances[first],
            3 * (structure[second] - structure[first]),
            structure[second] + structure[first] - 1,
        ]
