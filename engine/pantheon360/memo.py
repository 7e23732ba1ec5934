"""What one job leaves for the next, in an engine that waits for more. In any other process nothing is kept."""

from collections.abc import Callable
from functools import lru_cache
from operator import call
from typing import Any, TypeVar, cast

Kept = TypeVar("Kept")

_places: dict[str, tuple[object, Any]] | None = None


def keep_between_jobs() -> None:
    global _places
    _places = {}


def kept(place: str, make: Callable[[], Kept], made_from: object = None) -> Kept:
    """What `make` returns, or last returned for this `place` from an equal `made_from`."""
    if _places is None:
        return make()
    if place not in _places or _places[place][0] != made_from:
        _places[place] = made_from, make()
    return cast(Kept, _places[place][1])


def recalled(place: str, make: Callable[[], Kept], most: int) -> Kept:
    """What `make` returns, or what an equal one returned among the last `most` for this `place`. Do not change it."""
    return cast(Kept, kept(place, lambda: lru_cache(most)(call))(make))
