"""A street between two uneven rows of buildings."""

import numpy as np
from numpy.random import Generator

from . import textures
from .furniture import BLACK, WHITE, Stock, car, tree
from .place import Frame, Label, Material, Place

GLASS = Material((0.16, 0.19, 0.22), gloss=0.1)
STOREY = 3.1  # metres


def build_street(place: Place, rng: Generator, photos: int) -> None:
    stock, road = Stock(place, rng), Frame(place, np.zeros(3))
    azimuth = rng.uniform(0, 2 * np.pi)
    place.sun = rng.uniform(0.3, 0.9) * np.array([0.6 * np.cos(azimuth), 0.6 * np.sin(azimuth), 0.8])
    for number, x in enumerate(np.cumsum(rng.uniform(7, 13, photos))):
        place.add_spot(np.array([x, rng.uniform(-1.3, 1.3), place.camera_height]), number - 1 if number else None)
    length, half = place.spots[-1][0] + 45, rng.uniform(4.2, 5.5)
    asphalt = place.textured(textures.mottled(rng, (0.45, 0.45, 0.46), 0.08, 0.9), 7)
    paving = place.textured(textures.tiles(rng, textures.mottled(rng, (0.66, 0.64, 0.6), 0.05), 10, 10, 0.04), 5)
    road.add((-200, 300), (-200, 200), (-1, 0), asphalt, Label.FLOOR)
    for x in np.arange(-30, length, 6.0):
        road.add((x, x + 2.5), (-0.06, 0.06), (0, 0.002), WHITE, Label.FLOOR)
    for x, y, size in rng.uniform((-10, -3, 0.4), (length, 3, 1.2), (int(length / 6), 3)):
        road.add((x, x + size), (y, y + 0.6), (0, 0.001), Material((rng.uniform(0.3, 0.5),) * 3), Label.FLOOR)
    for kerb in (road.moved(length, -half, turn=np.pi), road.moved(-30, half)):
        kerb.add((0, length + 30), (0, 12), (0, 0.12), paving, Label.FLOOR)
        x = 0.0
        while x < length + 30:
            width = rng.uniform(7, 16)
            front = kerb.moved(x + width, rng.uniform(2.5, 6), turn=np.pi + rng.normal(0, 0.06))
            _building(front, width, stock, rng)
            x += width + (rng.uniform(2, 7) if rng.random() < 0.3 else 0)
        for x in np.cumsum(rng.uniform(5, 11, int(length / 6))):
            choice = rng.random()
            if choice < 0.35:
                car(kerb.moved(x, -1.1, turn=rng.normal(0, 0.03)), rng)
            elif choice < 0.7:
                tree(kerb.moved(x, 1), stock)
            else:
                kerb.add((x, x + 0.1), (0.4, 0.5), (0, 5), BLACK)
                kerb.add((x + 0.1, x + 0.12), (0.1, 0.8), (2.3, 3), place.textured(textures.sign(rng, 3)))
    for end in (road.moved(length, -15, turn=np.pi / 2), road.moved(-30, 15, turn=-np.pi / 2)):
        _building(end, 30, stock, rng)


def _building(front: Frame, width: float, stock: Stock, rng: Generator) -> None:
    """Its façade runs along X from the origin of `front`, and faces +Y."""
    storeys, place = int(rng.integers(2, 5)), front.place
    render = textures.mottled(rng, np.multiply(0.45 + 0.55 * textures.paint(rng), (1.05, 0.97, 0.88)), 0.03, 1.1)
    wall = place.textured(textures.tiles(rng, 0.8 * render, 48, 16, 0.08, 0.5) if rng.random() < 0.5 else render, 4)
    top = STOREY * storeys + 0.6
    front.add((0, width), (-9, 0), (0, top), wall, Label.WALL)
    front.add((-0.1, width + 0.1), (-9, 0.25), (top, top + 0.25), WHITE)
    bays, half, rise = int(width / rng.uniform(2.3, 3.4)), rng.uniform(0.45, 0.85), rng.uniform(1.2, 1.8)
    for bay in range(bays):
        for storey in range(storeys):
            at = front.moved((bay + 0.5) * width / bays, 0, STOREY * storey + 1)
            if storey == 0 and rng.random() < 0.3:
                at.add((-0.55, 0.55), (0, 0.04), (-1, 1.3), Material(textures.paint(rng) * 0.7), Label.WALL)
                continue
            pane = stock.picture() if storey == 0 and rng.random() < 0.2 else GLASS
            at.add((-half - 0.08, half + 0.08), (0, 0.03), (-0.08, rise + 0.08), WHITE, Label.WALL)
            for x in ((-half, -0.03), (0.03, half)):
                at.add(x, (0, 0.035), (0, rise), pane, Label.WALL)
            if rng.random() < 0.4:
                at.add((-half, half), (0, 0.04), (rng.uniform(0.3, 0.9) * rise, rise), stock.cloth(rng), Label.WALL)
    if rng.random() < 0.6:
        x = rng.uniform(0.5, width - 4.5)
        front.add((x, x + 4), (0, 0.15), (2.95, 3.7), place.textured(textures.sign(rng, 1)))
