"""Views made ready to be drawn, kept while the camera is near them or may soon come back."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from pantheon360 import sphere
from pantheon360.kernels.backend import Backend
from pantheon360.kernels.jit import CORES, start_numba
from pantheon360.pixels import Pixels
from pantheon360.render.backdrop import Backdrop, make_backdrop
from pantheon360.render.levelling import prepare_thumbnail
from pantheon360.render.planes import Planes, make_planes
from pantheon360.render.source import Source, prepare_source

PIXELS_AT_ONCE = 100_000_000  # up to which more photos are read at once than there are cores
SMALL_WIDTH = 1024  # pixels: all that the planes, the backdrop and the thumbnail need
READ_AHEAD = 1 if CORES < 4 else 2  # photos
_readers = ThreadPoolExecutor(READ_AHEAD)


@dataclass(frozen=True)
class PreparedView:
    source: Source
    backdrop: Backdrop | None
    planes: Planes | None
    thumbnail: Source | None  # see `levelling`

    @property
    def size(self) -> int:
        """Bytes."""
        arrays = [self.source.patches, self.source.texels, self.source.opacity]
        arrays += [self.backdrop.shells, self.planes.cells] if self.backdrop and self.planes else []
        arrays += [self.thumbnail.texels] if self.thumbnail else []
        return sum(each.nbytes for each in arrays)


@dataclass(frozen=True)
class ViewRequest:
    """A view, and how it is wanted."""

    read: Callable[[], Pixels]
    width: int  # of the frames
    backdrop: bool  # with the planes and the thumbnail
    backend_name: str
    backend: Backend = field(compare=False)
    photo_width: int = field(compare=False)
    up: tuple[float, ...] = (0, 1, 0)  # the world's, in the view's axes

    def prepare(self) -> PreparedView:
        pixels = self.read()
        source = prepare_source(pixels, self.width, self.backend)
        if not self.backdrop:
            return PreparedView(source, None, None, None)
        # Each would reduce the photo and its mask for itself.
        small = min(SMALL_WIDTH, pixels.photo.shape[1])
        photo = sphere.resize(sphere.halved_towards(pixels.photo, small // 2), small)
        pixels = replace(pixels, photo=photo, mask=sphere.resize_mask(pixels.mask, small))
        planes = make_planes(pixels, np.array(self.up, float), self.backend)
        return PreparedView(source, make_backdrop(pixels, self.backend), planes, prepare_thumbnail(pixels))


class ViewCache:
    def __init__(self) -> None:
        self._held: dict[ViewRequest, PreparedView] = {}  # the longest unused first
        self._coming: dict[ViewRequest, Future[PreparedView]] = {}

    def fetch(self, requests: Sequence[ViewRequest]) -> list[PreparedView]:
        if missing := [request for request in dict.fromkeys(requests) if request not in self._held]:
            spare = [request for request in self._held if request not in requests]
            while (
                len(spare) > 1 and sum(self._held[request].size for request in spare) > requests[0].backend.spare_bytes
            ):
                del self._held[spare.pop(0)]
            largest = max(request.photo_width for request in missing) ** 2 // 2
            with ThreadPoolExecutor(max(CORES, PIXELS_AT_ONCE // largest)) as threads:
                coming = self._coming
                loads = [
                    coming.pop(request) if request in coming else threads.submit(request.prepare) for request in missing
                ]
                start_numba()
                self._held.update((request, load.result()) for request, load in zip(missing, loads, strict=True))
        for request in requests:
            self._held[request] = self._held.pop(request)
        return [self._held[request] for request in requests]

    def expect(self, requests: Sequence[ViewRequest]) -> None:
        """Start on the first of `requests` that are missing, so that frames need not wait for them."""
        missing = [request for request in dict.fromkeys(requests) if request not in self._held][:READ_AHEAD]
        self._coming = {request: self._coming.get(request) or _readers.submit(request.prepare) for request in missing}
