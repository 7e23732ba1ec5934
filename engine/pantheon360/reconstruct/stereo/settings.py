"""The numbers that matter to stereo. Costs are for each pixel, where a clear match in one photo gains about 0.3."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    belief: float = 0.15  # in a surface that was inferred, against 1 for one that was measured
    mismatch: float = 0.4  # the most that a photo which matches little pays for a mismatch
    prior: float = 0.2  # the cost of leaving the layout
    furniture: float = 0.1  # the share of it for standing before the layout, below the horizon
    hiding: float = 0.2  # added for lying behind it, where no other photo could object
    outside: float = 0.7  # of lying under the floor or over the ceiling
    crossing: float = 1.0  # of a plane that holds an edge along its own normal
    askew: float = 0.05  # of a plane that is square to no axis
    grazing: float = 0.3  # of a wall seen edge-on
    # For each pixel of a border where the colour does not change.
    edge: float = 1.5
    crease: float = 0.6
