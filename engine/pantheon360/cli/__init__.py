"""The command line. It parses arguments and calls the jobs."""

import gc
import os

from pantheon360.cli.commands import app


def main() -> None:
    # Our own threads share out the cores. Those of NumPy's, SciPy's and OpenCV's BLAS would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="pantheon360")
    finally:
        gc.freeze()  # spares the search for garbage at the exit, which is a tenth of a short job
