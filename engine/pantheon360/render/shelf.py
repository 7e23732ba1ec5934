"""Views made ready to be drawn, kept while the camera is near them or may soon come back."""

from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from pantheon360.cache.model import View
from pantheon360.compiled import CORES, start_numba
from pantheon360.processors import Cores
from pantheon360.render.backdrop import Backdrop, make_backdrop
from pantheon360.render.source import Source, prepare_source

PIXELS_AT_ONCE = 100_000_000  # of photos being read, beyond one for each core


@dataclass(frozen=True)
class Ready:
    source: Source
    backdrop: Backdrop | None

    @property
    def size(self) -> int:
        """Bytes."""
        arrays = [self.source.patches, self.source.texels, self.source.opacity]
        return sum(each.nbytes for each in arrays + ([self.backdrop.shells] if self.backdrop else []))


class Shelf:
    def __init__(self) -> None:
        self._held: dict[Hashable, Ready] = {}  # the longest unused first

    def fetch(self, views: Sequence[View], width: int, processor: Cores, backdrops: bool) -> list[Ready]:
        keys = [(view.read, width, processor.name, backdrops) for view in views]
        if missing := {key: view for key, view in zip(keys, views, strict=True) if key not in self._held}:
            spare = [key for key in self._held if key not in keys]
            while len(spare) > 1 and sum(self._held[key].size for key in spare) > processor.spare_bytes:
                del self._held[spare.pop(0)]
            largest = max(view.width for view in missing.values()) ** 2 // 2
            with ThreadPoolExecutor(max(CORES, PIXELS_AT_ONCE // largest)) as threads:
                loads = threads.map(partial(_prepare, width, processor, backdrops), missing.values())
                start_numba()
                self._held.update(zip(missing, loads, strict=True))
        for key in keys:
            self._held[key] = self._held.pop(key)
        return [self._held[key] for key in keys]


def _prepare(width: int, processor: Cores, backdrops: bool, view: View) -> Ready:
    pixels = view.read()
    return Ready(prepare_source(pixels, width, processor), make_backdrop(pixels, processor) if backdrops else None)


# For photos and for invented views, in a process that does one job after another.
_lasting: dict[bool, Shelf] = {}


def keep_between_jobs() -> None:
    _lasting.update({False: Shelf(), True: Shelf()})


def shelf_for(invented: bool) -> Shelf:
    return _lasting.get(invented) or Shelf()
