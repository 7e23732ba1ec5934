"""The 3D Cache in memory."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pantheon360.arrays import Bytes, Floats, Ints
from pantheon360.cache.tone import NEUTRAL
from pantheon360.pixels import Pixels


@dataclass(frozen=True)
class View:
    """One posed panorama. Its pixels are read on demand, so a cache of many photos need not fit in memory."""

    name: str  # the input's file name, without its folder
    pose: Floats  # [4, 4] camera to world
    width: int  # of the photo
    read: Callable[[], Pixels]  # always with a distance map; equal ones give the same pixels
    exposure: Floats = field(default_factory=NEUTRAL.copy)  # [K, 3] see `cache.tone`
    invented: bool = False  # made by a generator, and ranked below every photo
    group: int = 0  # views with one number are placed relative to each other; groups lie apart
    sources: tuple[str, ...] = ()  # of an invented view: the photos whose colour reached it; it goes when one does
    repairs: bool = False  # an invented view that repaints what is likely wrong, and so is drawn over the photos


@dataclass(frozen=True)
class Points:
    positions: Floats  # [N, 3] float32 metres, world axes
    colours: Bytes  # [N, 3] sRGB
    radii: Floats  # [N] float32 metres: spheres of this size leave no gaps
    confidence: Floats  # [N] float32 in 0..1


@dataclass(frozen=True)
class Mesh:
    vertices: Floats  # [V, 3] float64 metres, world axes
    triangles: Ints  # [T, 3] int32, anticlockwise as seen from the open air


@dataclass(frozen=True)
class Link:
    """Two photos that were placed by what they both show."""

    first: str  # the photos' names
    second: str
    strength: float  # 0 to 1; under WEAK_LINK it is worth checking


WEAK_LINK = 0.5


@dataclass(frozen=True)
class Cache:
    views: list[View]  # the inputs in their order, then invented views
    loose_points: Points | None = None  # imported from a PLY; they belong to no view
    reconstructor: str = ""
    revision: str = ""  # of the folder that it was loaded from: changes with every save, but not with a move
    links: tuple[Link, ...] = ()
    read_surface: Callable[[], Mesh] | None = None  # the place as one mesh; format 1 and point clouds have none

    @property
    def photos(self) -> list[View]:
        return [view for view in self.views if not view.invented]
