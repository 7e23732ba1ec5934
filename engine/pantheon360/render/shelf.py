"""Views made ready to be drawn, kept while the camera is near them or may soon come back."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from pantheon360.cache.model import Pixels
from pantheon360.compiled import CORES, start_numba
from pantheon360.processors import Cores
from pantheon360.render.backdrop import Backdrop, make_backdrop
from pantheon360.render.source import Source, prepare_source

PIXELS_AT_ONCE = 100_000_000  # up to which more photos are read at once than there are cores
READ_AHEAD = 1 if CORES < 4 else 2  # photos
_readers = ThreadPoolExecutor(READ_AHEAD)


@dataclass(frozen=True)
class Ready:
    source: Source
    backdrop: Backdrop | None

    @property
    def size(self) -> int:
        """Bytes."""
        arrays = [self.source.patches, self.source.texels, self.source.opacity]
        return sum(each.nbytes for each in arrays + ([self.backdrop.shells] if self.backdrop else []))


@dataclass(frozen=True)
class Order:
    """A view, and how it is wanted."""

    read: Callable[[], Pixels]
    width: int  # of the frames
    backdrop: bool
    processor_name: str
    processor: Cores = field(compare=False)
    photo_width: int = field(compare=False)

    def prepare(self) -> Ready:
        pixels = self.read()
        source = prepare_source(pixels, self.width, self.processor)
        return Ready(source, make_backdrop(pixels, self.processor) if self.backdrop else None)


class Shelf:
    def __init__(self) -> None:
        self._held: dict[Order, Ready] = {}  # the longest unused first
        self._coming: dict[Order, Future[Ready]] = {}

    def fetch(self, orders: Sequence[Order]) -> list[Ready]:
        if missing := [order for order in dict.fromkeys(orders) if order not in self._held]:
            spare = [order for order in self._held if order not in orders]
            while len(spare) > 1 and sum(self._held[order].size for order in spare) > orders[0].processor.spare_bytes:
                del self._held[spare.pop(0)]
            largest = max(order.photo_width for order in missing) ** 2 // 2
            with ThreadPoolExecutor(max(CORES, PIXELS_AT_ONCE // largest)) as threads:
                coming = self._coming
                loads = [coming.pop(order) if order in coming else threads.submit(order.prepare) for order in missing]
                start_numba()
                self._held.update((order, load.result()) for order, load in zip(missing, loads, strict=True))
        for order in orders:
            self._held[order] = self._held.pop(order)
        return [self._held[order] for order in orders]

    def expect(self, orders: Sequence[Order]) -> None:
        """Start on the first of `orders` that are missing, so that frames need not wait for them."""
        missing = [order for order in dict.fromkeys(orders) if order not in self._held][:READ_AHEAD]
        self._coming = {order: self._coming.get(order) or _readers.submit(order.prepare) for order in missing}
