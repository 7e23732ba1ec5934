"""python -m benchmarks.refinement_training: replace the engine's weights. It needs the `train` extra, and 14 GB."""

import argparse

from pantheon360.kernels.jit import in_parallel
from pantheon360.reconstruct.stereo.refinement.network import WEIGHTS

from .fitting import fit
from .lessons import make_lessons

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tours", type=int, default=216)
    parser.add_argument("--steps", type=int, default=18_000)
    arguments = parser.parse_args()
    tours = in_parallel(make_lessons, range(arguments.tours))
    fit([lesson for tour in tours for lesson in tour], arguments.steps, WEIGHTS)
