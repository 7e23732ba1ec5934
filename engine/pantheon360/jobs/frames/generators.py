"""The ways without a network to turn a cache and poses into frames."""

from collections.abc import Callable, Iterator

from pantheon360.arrays import Floats
from pantheon360.cache.model import Cache
from pantheon360.render.frame import Frame

# From a cache, poses [N, 4, 4] and a width in pixels. Each frame's arrays are its own: other threads write them out.
Generator = Callable[[Cache, Floats, int], Iterator[Frame]]


def reproject(cache: Cache, poses: Floats, width: int) -> Iterator[Frame]:
    from pantheon360.render.reproject import Reprojector

    renderer = Reprojector(cache, width)
    yield from map(renderer.render, renderer.warper.along(poses))


def scaffold(cache: Cache, poses: Floats, width: int) -> Iterator[Frame]:
    from pantheon360.render.scaffold import Scaffold

    renderer = Scaffold(cache, width)
    yield from map(renderer.render, renderer.warper.along(poses))
