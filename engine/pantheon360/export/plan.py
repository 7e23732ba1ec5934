"""The floor plan: the cache from above, with its photos and links, drawn so that a wrong pose shows at a glance.

Each photo draws the walls that it sees in its own colour. Where poses are right the colours lie on one line.
"""

import colorsys
import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.distance import pdist

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints
from pantheon360.cache.model import WEAK_LINK, Cache, Points, View
from pantheon360.events import SILENT, Reporter
from pantheon360.export.sheet import INK, Colour, Sheet
from pantheon360.files import printable
from pantheon360.kernels.jit import in_parallel

SIZE = 1700  # pixels along the longer side of all panels together
GAP, FOOTER = 50, 70  # pixels
SURVEY_WIDTH = 1024
SURVEY_PIXELS = 12_000_000  # of all photos together
WALL_BAND = (-0.5, 0.3)  # metres from the lens's height: above most furniture and below the lintels
STOREY = 2.0  # metres in height, from which photos above each other get a panel each
LEAST_CONFIDENCE = 0.15
STRONG, WEAK = (20, 120, 50), (225, 30, 30)


@dataclass(frozen=True)
class Survey:
    """What one photo adds to the plan. Positions are world X and Y in metres."""

    walls: Floats  # [N, 2]
    floor: Floats  # [M, 2] all that lies below the walls' band
    floor_colours: Bytes  # [M, 3]
    floor_ranges: Floats  # [M] metres from the photo


@dataclass(frozen=True)
class Panel:
    title: str
    members: list[int]  # indices of photos
    low: Floats  # [2] the corners of what it shows, in metres
    high: Floats


@dataclass(frozen=True)
class Placed:
    """A panel on the sheet."""

    panel: Panel
    corner: Ints  # [2] its top-left pixel
    scale: float  # pixels for a metre

    @property
    def size(self) -> Ints:
        return np.ceil((self.panel.high - self.panel.low) * self.scale).astype(int)

    def pixels(self, positions: Floats) -> Floats:
        """[..., 2] within the panel, with +Y up."""
        return (positions - [self.panel.low[0], self.panel.high[1]]) * [self.scale, -self.scale]


def draw_plan(cache: Cache, report: Reporter = SILENT) -> Bytes:
    """An sRGB picture [H, W, 3] with one panel for each group and storey, all at one scale."""
    photos = cache.photos
    if photos:
        width = min(SURVEY_WIDTH, 2 * int(math.sqrt(SURVEY_PIXELS / len(photos) / 2)))
        surveys = in_parallel(lambda view: _survey(view, width), photos, report, "Drawing the plan")
        panels = _panels(photos, surveys)
    else:
        assert cache.loose_points
        surveys = [_survey_points(cache.loose_points)]
        panels = [Panel("", [0], *_bounds(surveys, np.median(cache.loose_points.positions[:, :2], 0)[None]))]
    placed = _lay_out(panels)
    right, bottom = np.max([each.corner + each.size for each in placed], 0)
    sheet = Sheet(max(right + GAP, 900), bottom + FOOTER)
    for each in placed:
        sheet.paste(_draw_panel(each, surveys), each.corner)
        sheet.text(each.panel.title, each.corner - [0, 10], INK, 22)
    if photos:
        _draw_photos(sheet, cache, placed)
    _draw_footer(sheet, placed[0].scale, bool(cache.links))
    return sheet.image


def photo_colour(number: int) -> Colour:
    """Hues a golden angle apart, so that photos near in order differ most."""
    red, green, blue = (round(255 * level) for level in colorsys.hsv_to_rgb((0.6 + 0.382 * number) % 1, 0.95, 0.7))
    return red, green, blue


def _survey(view: View, width: int) -> Survey:
    pixels = view.read()
    assert pixels.distance is not None
    distance = sphere.resize(pixels.distance, width, cv2.INTER_NEAREST_EXACT)
    usable = sphere.resize_mask(pixels.mask, width) & (distance > 0)
    offsets = sphere.rotate(sphere.ray_grid(width), view.pose[:3, :3]) * distance[..., None]
    heights, step = offsets[..., 2], np.gradient(offsets, axis=0)
    upright = np.abs(step[..., 2]) > np.hypot(step[..., 0], step[..., 1])
    walls = usable & upright & (heights > WALL_BAND[0]) & (heights < WALL_BAND[1])
    if pixels.confidence is not None:
        walls &= sphere.resize(pixels.confidence, width) > LEAST_CONFIDENCE
    floor = usable & (heights <= WALL_BAND[0])
    colours = sphere.resize(sphere.halved_towards(pixels.photo, width), width)
    positions = offsets[..., :2] + view.pose[:2, 3]
    return Survey(positions[walls], positions[floor], colours[floor], distance[floor])


def _survey_points(points: Points) -> Survey:
    """A point cloud has no lens, so it is cut at its middle height."""
    every = slice(None, None, len(points.radii) // SURVEY_PIXELS + 1)
    positions, colours = points.positions[every], points.colours[every]
    heights = positions[:, 2] - np.percentile(positions[:, 2], [2, 98]).mean()
    walls, floor = (heights > WALL_BAND[0]) & (heights < WALL_BAND[1]), heights <= WALL_BAND[0]
    return Survey(positions[walls, :2], positions[floor, :2], colours[floor], -heights[floor])


def _panels(photos: list[View], surveys: list[Survey]) -> list[Panel]:
    positions, groups = np.array([view.pose[:3, 3] for view in photos]), np.array([view.group for view in photos])
    panels = []
    for group in np.unique(groups):
        (in_group,) = np.nonzero(groups == group)
        storeys = _storeys(positions[in_group])
        for storey in range(storeys.max() + 1):
            members = in_group[storeys == storey].tolist()
            names = [f"Group {group}" if np.ptp(groups) else "", f"Level {storey + 1}" if storeys.any() else ""]
            bounds = _bounds([surveys[member] for member in members], positions[members, :2])
            panels.append(Panel(", ".join(filter(None, names)), members, *bounds))
    return panels


def _storeys(positions: Floats) -> Ints:
    """The storey [N], from 0, of each of `positions` [N, 3]. A hillside is one storey: nothing there is stacked."""
    rises = pdist(positions[:, 2:])
    stacked = rises[(rises > STOREY) & (pdist(positions[:, :2]) < 1.5 * rises)]
    if not len(stacked):
        return np.zeros(len(positions), int)
    return np.unique(np.rint((positions[:, 2] - positions[:, 2].min()) / np.median(stacked)), return_inverse=True)[1]


def _bounds(surveys: list[Survey], positions: Floats) -> tuple[Floats, Floats]:
    """The corners [2] around `positions` [N, 2] and the bulk of what each survey saw; far things are cut off."""
    corners = [positions - 1, positions + 1]
    for survey in surveys:
        corners += [np.percentile(part, [3, 97], axis=0) for part in (survey.walls, survey.floor) if len(part)]
    low, high = np.concatenate(corners).min(0), np.concatenate(corners).max(0)
    margin = 0.06 * (high - low).max()
    return low - margin, high + margin


def _lay_out(panels: list[Panel]) -> list[Placed]:
    """Rows of panels that together are about square."""
    sizes = np.array([panel.high - panel.low for panel in panels])
    row_width = max(sizes[:, 0].max(), 1.3 * math.sqrt(sizes.prod(1).sum()))
    places, x, y, row, column, row_height = [], 0.0, 0.0, 0, 0, 0.0
    for width, height in sizes:
        if column and x + width > row_width:
            x, y, row, column, row_height = 0.0, y + row_height, row + 1, 0, 0.0
        places.append((x, y, column + 1, row + 1))
        x, column, row_height = x + width, column + 1, max(row_height, height)
    metres, gaps = np.hsplit(np.array(places), 2)
    scale = SIZE / (metres + sizes).max()
    corners = (metres * scale + gaps * GAP).astype(int)
    return [Placed(panel, corner, scale) for panel, corner in zip(panels, corners, strict=True)]


def _draw_panel(placed: Placed, surveys: list[Survey]) -> Bytes:
    width, height = placed.size

    def cells(positions: Floats, side: int) -> tuple[Ints, Ints]:
        """Flat indices in a grid of cells `side` pixels wide, and which of the positions those are."""
        x, y = placed.pixels(positions).T
        (inside,) = np.nonzero((x >= 0) & (x < width) & (y >= 0) & (y < height))
        return y[inside].astype(int) // side * -(-width // side) + x[inside].astype(int) // side, inside

    image = np.full((height, width, 3), 250, np.uint8)
    # Far floor is sampled thinly, so coarser cells are drawn first to close its gaps.
    for side in (8, 4, 2):
        shape = -(-height // side), -(-width // side)
        nearest, colours = np.full(math.prod(shape), np.inf, np.float32), np.zeros((math.prod(shape), 3), np.uint8)
        for survey in (surveys[member] for member in placed.panel.members):
            at, inside = cells(survey.floor, side)
            np.minimum.at(nearest, at, survey.floor_ranges[inside].astype(np.float32))
            wins = survey.floor_ranges[inside] <= nearest[at]
            colours[at[wins]] = survey.floor_colours[inside[wins]]
        layer = np.column_stack([120 + colours // 2, np.isfinite(nearest).view(np.uint8)]).reshape(*shape, 4)
        layer = layer.repeat(side, 0).repeat(side, 1)[:height, :width]
        np.copyto(image, layer[..., :3], where=layer[..., 3:] > 0)
    ink = np.zeros((height, width, 4), np.float32)
    for member in placed.panel.members:
        counts = np.bincount(cells(surveys[member].walls, 1)[0], minlength=height * width).reshape(height, width)
        cover = np.minimum(cv2.GaussianBlur(counts.astype(np.float32), (5, 5), 0.9), 1)
        ink[cover > 0] += cover[cover > 0][:, None] * np.array([*photo_colour(member), 1], np.float32)
    share = np.minimum(ink[..., 3:], 1)
    return (image * (1 - share) + share * ink[..., :3] / np.maximum(ink[..., 3:], 1e-6)).astype(np.uint8)


def _draw_photos(sheet: Sheet, cache: Cache, placed: list[Placed]) -> None:
    photos = cache.photos
    spots = {i: each.corner + each.pixels(photos[i].pose[:2, 3]) for each in placed for i in each.panel.members}
    named = {view.name: spots[number] for number, view in enumerate(photos)}
    for link in sorted(cache.links, key=lambda link: -link.strength):
        weak = link.strength < WEAK_LINK
        sheet.line(named[link.first], named[link.second], WEAK if weak else STRONG, 3, dashed=weak)
    for number, view in enumerate(photos):
        ahead = -view.pose[:2, 2] * [1, -1]
        sheet.line(spots[number], spots[number] + 24 * ahead, photo_colour(number), 4)
        sheet.dot(spots[number], photo_colour(number))
    for number, view in enumerate(photos):
        sheet.label(printable(view.name), spots[number], photo_colour(number))


def _draw_footer(sheet: Sheet, scale: float, has_links: bool) -> None:
    longest = 300 / scale
    metres = max(m for step in (1, 2, 5) if (m := step * 10 ** math.floor(math.log10(longest))) <= longest)
    start = np.array([GAP, len(sheet.image) - FOOTER / 2])
    end = start + np.array([metres * scale, 0])
    tick, beside = np.array([0, 8]), np.array([12, 7])
    for first, second in ((start, end), (start - tick, start + tick), (end - tick, end + tick)):
        sheet.line(first, second, INK, 2)
    sheet.text(f"{metres:g} m", end + beside, INK, 20)
    if has_links:
        for left, name, colour in ((430, "link", STRONG), (570, "weak link", WEAK)):
            first, second = start + np.array([[left, 0], [left + 60, 0]])
            sheet.line(first, second, colour, 3, dashed=colour == WEAK)
            sheet.text(name, second + beside, INK, 20)
