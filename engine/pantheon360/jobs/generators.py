"""The ways to turn a cache and poses into frames. A new generator is one function and one row of `GENERATORS`."""

from collections.abc import Callable, Iterator

from pantheon360.arrays import Floats
from pantheon360.cache.model import Cache
from pantheon360.errors import UserError
from pantheon360.render.frame import Frame

# From a cache, poses [N, 4, 4] and a width in pixels. Each frame's arrays are its own: other threads write them out.
Generator = Callable[[Cache, Floats, int], Iterator[Frame]]


def reproject(cache: Cache, poses: Floats, width: int) -> Iterator[Frame]:
    from pantheon360.render.reproject import Reprojector

    yield from map(Reprojector(cache, width).render, poses)


def scaffold(cache: Cache, poses: Floats, width: int) -> Iterator[Frame]:
    from pantheon360.render.scaffold import Scaffold

    yield from map(Scaffold(cache, width).render, poses)


GENERATORS: dict[str, Generator] = {"reproject": reproject}  # the best first


def choose_generator(name: str) -> Generator:
    if name != "auto" and name not in GENERATORS:
        raise UserError(f"There is no generator {name!r}. Choose from auto, {', '.join(GENERATORS)}.")
    return next(iter(GENERATORS.values())) if name == "auto" else GENERATORS[name]
