"""A stand-in for a full disk."""

from contextlib import contextmanager

import pytest


@contextmanager
def files_up_to(size):
    """A full disk, as far as a process can make one for itself."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
