"""Rooms, the doorways between them, and where a photographer would stand."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from pantheon360.arrays import Floats

from .place import Place

RISER = 0.17  # metres
NEAREST, FARTHEST = 1.8, 6.0  # metres between neighbouring photos
MARGINS = (1.1, 0.85, 0.65)  # metres from walls; only from the nearer ones is a door in a corner in line
TRIED, BLOCKED = 300, 100.0


@dataclass
class Room:
    bounds: Floats  # [2, 2] metres: its lowest and highest corner, at the middle of the walls
    use: str  # a key of `furniture.CONTENTS`; rooms of one use are decorated alike
    level: float = 0.0  # metres: the height of its floor
    spots: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Doorway:
    rooms: tuple[Room, Room]  # in the order of the visit
    centre: Floats  # [2] metres
    axis: int  # the one that runs along the wall
    width: float  # metres


def home(rng: Generator, count: int) -> tuple[list[Room], list[Doorway]]:
    """A rectangle split into `count` rooms. In one home in three, the last room is up three stairs."""
    aspect = rng.uniform(1, 1.3)
    cells = [np.array([[0, 0], [aspect, 1 / aspect]]) * np.sqrt(count * rng.uniform(16, 21))]
    while len(cells) < count:
        cell = cells.pop(int(np.argmax([np.ptp(each, axis=0).prod() for each in cells])))
        axis = np.ptp(cell, axis=0).argmax()
        first, second = cell.copy(), cell.copy()
        first[1, axis] = second[0, axis] = np.interp(rng.uniform(0.4, 0.6), (0, 1), cell[:, axis])
        cells += [first, second]
    cells.sort(key=lambda cell: -np.ptp(cell, axis=0).prod())
    uses = ["living", "bedroom", "kitchen", "bedroom", "hall", "study", "hall"]
    rooms = [Room(cell, uses[number % len(uses)]) for number, cell in enumerate(cells)]
    doorways, reached = [], [rooms[0]]
    for room in reached:
        for other in rooms:
            if all(other is not each for each in reached) and (doorway := _doorway(room, other, rng)):
                doorways.append(doorway)
                reached.append(other)
    if count > 2 and rng.random() < 1 / 3:
        reached[-1].level = 3 * RISER

    def depth_first(room: Room) -> list[Doorway]:
        exits = [doorway for doorway in doorways if doorway.rooms[0] is room]
        return [each for doorway in exits for each in (doorway, *depth_first(doorway.rooms[1]))]

    return reached, depth_first(rooms[0])


def office(rng: Generator, count: int) -> tuple[list[Room], list[Doorway]]:
    """A corridor, and `count` - 1 rooms of one size along its two sides."""
    bay, depth, half = rng.uniform(3.6, 4.6), rng.uniform(4, 5), rng.uniform(1.0, 1.3)
    rooms = [Room(np.array([[0, -half], [bay * (count // 2), half]]), "hall")]
    for number in range(count - 1):
        left, side = bay * (number // 2), (-1) ** number
        bounds = np.sort([[left, side * half], [left + bay, side * (half + depth)]], 0)
        rooms.append(Room(bounds, "study" if number else "kitchen"))
    return rooms, [doorway for room in rooms[1:] if (doorway := _doorway(rooms[0], room, rng))]


def _doorway(first: Room, second: Room, rng: Generator) -> Doorway | None:
    low, high = np.maximum(first.bounds[0], second.bounds[0]), np.minimum(first.bounds[1], second.bounds[1])
    if (high - low).min() < -1e-9 or (high - low).max() < 1.5:
        return None
    axis = int((high - low).argmax())
    width = 1.5 if (high - low).max() > 3 and rng.random() < 0.3 else 0.9
    centre = low.copy()
    centre[axis] = rng.uniform(low[axis] + width / 2 + 0.3, high[axis] - width / 2 - 0.3)
    return Doorway((first, second), centre, axis, width)


def choose_spots(place: Place, doorways: list[Doorway], rng: Generator) -> None:
    """As few photos as leave a line of sight through every doorway."""
    for doorway in doorways:
        near, far = doorway.rooms
        taken = np.reshape([place.spots[spot] for spot in near.spots], (-1, 3))
        for margin in MARGINS:
            starts = np.concatenate([taken, _anywhere(place, near, margin, rng)])
            ends = _anywhere(place, far, margin, rng)
            cost = _step_costs(doorway, starts, ends, len(taken), rng)
            if cost.min() < BLOCKED:
                break
        start, end = np.unravel_index(cost.argmin(), cost.shape)
        if start >= len(taken):
            before = near.spots[np.linalg.norm(taken - starts[start], axis=1).argmin()] if len(taken) else None
            near.spots.append(place.add_spot(starts[start], before))
        far.spots.append(place.add_spot(ends[end], near.spots[min(start, len(taken))]))


def _step_costs(doorway: Doorway, starts: Floats, ends: Floats, taken: int, rng: Generator) -> Floats:
    """[S, E] of going through `doorway`. The first `taken` of `starts` have a photo already."""
    steps, along, across = ends - starts[:, None], doorway.axis, 1 - doorway.axis
    share = (doorway.centre[across] - starts[:, None, across]) / steps[..., across]
    off_centre = np.abs(starts[:, None, along] + share * steps[..., along] - doorway.centre[along])
    slant, length = np.abs(steps[..., along] / steps[..., across]), np.linalg.norm(steps, axis=-1)
    cost = BLOCKED * (off_centre > doorway.width / 2 - 0.25 - 0.08 * slant) + BLOCKED * (slant > 1.2)
    cost += 20 * ((length < NEAREST + 0.4) | (length > FARTHEST)) + rng.random(cost.shape)
    cost += 0.5 * np.linalg.norm(ends[:, :2] - doorway.rooms[1].bounds.mean(0), axis=1)
    if taken:
        gaps = np.linalg.norm(starts[taken:, None] - starts[:taken], axis=-1).min(1, keepdims=True)
        cost[taken:] += 5 + 10 * (NEAREST - gaps).clip(0) + 10 * (gaps - FARTHEST).clip(0)
    return cost


def _anywhere(place: Place, room: Room, margin: float, rng: Generator) -> Floats:
    """Camera positions [TRIED, 3], `margin` metres from the room's walls if it is wide enough."""
    clear = np.minimum(margin, 0.4 * np.ptp(room.bounds, axis=0))
    ground = rng.uniform(room.bounds[0] + clear, room.bounds[1] - clear, (TRIED, 2))
    return np.c_[ground, np.full(TRIED, room.level + place.camera_height)]
