"""The command line. It parses arguments and calls the jobs."""

import ctypes
import gc
import os
import sys

from pantheon360.cli.commands import app

# For glibc's `mallopt`: M_ARENA_MAX, M_MMAP_THRESHOLD and M_TRIM_THRESHOLD. With one heap, any thread takes over the
# arrays that another freed, and larger ones go back to the system. Otherwise a long tour's memory is much of it gaps.
ALLOCATOR = {-8: 1, -3: 8 << 20, -1: 64 << 20}


def main() -> None:
    if sys.platform == "linux":
        for setting in ALLOCATOR.items():
            ctypes.CDLL(None).mallopt(*setting)
    # Our own threads share out the cores. Those of NumPy's, SciPy's and OpenCV's BLAS would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="pantheon360")
    finally:
        gc.freeze()  # spares the search for garbage at the exit, which is a tenth of a short job
