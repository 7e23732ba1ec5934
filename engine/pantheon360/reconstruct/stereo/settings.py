"""The numbers that matter to stereo. Costs are for each pixel, where a clear match in one photo gains about 0.3."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    belief: float = 0.15  # in a surface that was inferred, against 1 for one that was measured
    mismatch: float = 0.4  # the most that a photo which matches little pays for a mismatch
    prior: float = 0.2  # the cost of leaving the plane that the sweep found
    before: float = 0.1  # the share of it for standing before that
    leaving: float = 0.5  # added where texture leaves it by far
    outside: float = 0.7  # of lying under the ground
    crossing: float = 1.0  # of a plane that holds an edge along its own normal
    grazing: float = 0.3  # of a wall seen edge-on
    # For each pixel of a border where the colour does not change.
    edge: float = 1.5
    crease: float = 0.6
    # In the plane sweep, against 1 for what the other photos say.
    single_view: float = 0.5
    cohesion: float = 0.1
    receding: float = 0.3  # against lying behind the layout: a false hole in a wall shows more than a shut window
    unaided: float = 0.5  # for lying on the layout where no other photo can measure
    proposed: float = 0.6  # for lying on a network's depth
