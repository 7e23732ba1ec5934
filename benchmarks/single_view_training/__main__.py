"""python -m benchmarks.single_view_training: replace the engine's weights. It needs the `train` extra."""

import argparse

from pantheon360.reconstruct.layout.single_view import WEIGHTS

from .fitting import fit
from .photos import shoot_place

PHOTOS = 20  # of each place

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--places", type=int, default=280)
    parser.add_argument("--steps", type=int, default=16_000)
    parser.add_argument("--resume", action="store_true", help="start from the engine's weights")
    arguments = parser.parse_args()
    shots = [shot for number in range(arguments.places) for shot in shoot_place(number, PHOTOS)]
    fit(shots, arguments.steps, WEIGHTS, arguments.resume)
