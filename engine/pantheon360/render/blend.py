"""Blending the photos' layers by visibility, nearness and trust, span by span as `fetch` delivers them."""

import math
from typing import Any

import numpy as np

from pantheon360.arrays import Floats, Ints
from pantheon360.kernels.jit import ONE, ZERO, Lane, clamp, f32, index, inline, kernel, lanes, raised
from pantheon360.render import fetch
from pantheon360.render.drawing import paint, to_byte
from pantheon360.render.fetch import BLUE, GREEN, INVERSE, KEPT, LEAST_TRUST, OPACITY, RED, SHRINK, SPAN, TRUST, WEIGHT
from pantheon360.render.source import LEAST_CONFIDENCE, MAX_LAYERS

# Rows that only the sums have: the nearest layer's inverse distance, the most weight that a layer is sure to keep, and
# the most that one has.
FRONT, ASSURED, STRONGEST = fetch.V, fetch.SHRINK, fetch.U
# Columns of `settings`: what each layer counts for in this frame.
NEARNESS, PRESENCE, AT_HOME, MOVE = range(4)

# One layer starts to hide another when it is nearer by this share, and hides it fully at twice that.
HIDING_GAP = f32(0.05)
LEAK = f32(0.002)  # no layer hides another entirely, so that at its own pose a photo always wins
# A layer fades out as its weight falls from twice this share of another's. Where it is gone it is not even fetched.
NEGLIGIBLE = f32(0.15)
HARMLESS = f32(0.2)  # radians of parallax
TILE = 16 * SPAN  # columns, whose texels a core still has in its cache for the next row


@inline
def _hiding(front: Any, inverse: Any) -> Any:
    return clamp((front - inverse) / (front * HIDING_GAP + f32(1e-3)) - ONE, ZERO, ONE)


@inline
def _may_matter(lane: Lane, own: Floats, sums: Floats, nearness: Any) -> bool:
    """Whether a layer would be kept at any pixel if it had its greatest weight there."""
    count = np.int32(0)
    for i in lanes(lane, SPAN):
        count = np.int32(count + ((own[INVERSE + i] > 0) & (nearness > NEGLIGIBLE * sums[ASSURED + i])))
    return bool(count)


@inline
def _matters(lane: Lane, own: Floats, sums: Floats, nearness: Any) -> bool:
    """Weigh a layer as far as that can be done without its photo, and tell whether any pixel needs the rest."""
    for i in lanes(lane, SPAN):
        # A photo that saw the surface from afar has less detail. More of a preference would favour misplaced surfaces.
        weight = nearness * math.sqrt(math.sqrt(min(own[SHRINK + i], ONE)))
        kept = clamp(
            weight / (NEGLIGIBLE * sums[ASSURED + i] + f32(1e-30)) - ONE, ZERO, min(own[INVERSE + i] * f32(1e12), ONE)
        )
        own[WEIGHT + i], own[KEPT + i] = weight * kept, kept
    for i in lanes(lane, SPAN):  # noqa: SIM110  Numba has no `any`
        if own[KEPT + i] > 0:
            return True
    return False


@inline
def _admit(lane: Lane, own: Floats, sums: Floats, settings: Floats) -> None:
    presence, at_home, move = settings[PRESENCE], settings[AT_HOME], settings[MOVE]
    for i in lanes(lane, SPAN):
        trust, kept = own[TRUST + i], own[KEPT + i]
        shown = ONE - _hiding(sums[FRONT + i], own[INVERSE + i])
        sure = own[WEIGHT + i] * (trust - f32(2 * LEAST_CONFIDENCE)) * shown
        own[WEIGHT + i] *= trust
        own[OPACITY + i] *= kept * presence
        sums[ASSURED + i] = raised(sums[ASSURED + i], sure)
        # Where no other photo covers it, a fringe is better filled than left as a ghost outline. So is a surface that
        # the photo saw edge-on, as far as parallax has stretched it.
        parallax = clamp(move * own[INVERSE + i], HARMLESS, ONE)
        covered = clamp((trust - LEAST_TRUST) / (f32(LEAST_CONFIDENCE) * parallax), at_home, ONE)
        sums[TRUST + i] = raised(sums[TRUST + i], presence * covered * kept)


@inline
def _hide(lane: Lane, own: Floats, them: Floats) -> None:
    for i in lanes(lane, SPAN):
        mine, theirs = own[INVERSE + i], them[INVERSE + i]
        own[WEIGHT + i] *= ONE - _hiding(theirs, mine) * them[OPACITY + i] * (ONE - LEAK)
        them[WEIGHT + i] *= ONE - _hiding(mine, theirs) * own[OPACITY + i] * (ONE - LEAK)


@inline
def _accumulate(lane: Lane, sums: Floats, own: Floats) -> None:
    for i in lanes(lane, SPAN):
        weight, strongest = own[WEIGHT + i], sums[STRONGEST + i]
        sums[RED + i] += weight * own[RED + i]
        sums[GREEN + i] += weight * own[GREEN + i]
        sums[BLUE + i] += weight * own[BLUE + i]
        # Distance is the strongest layer's: a mean of two surfaces would float between them.
        sums[INVERSE + i] = own[INVERSE + i] * f32(weight > strongest) + sums[INVERSE + i] * f32(weight <= strongest)
        sums[STRONGEST + i] = raised(strongest, weight)
        sums[WEIGHT + i] += weight


@inline
def _deliver(lane: Lane, sums: Floats, packed: Ints, place: Any, drawing: Any) -> None:
    (first, row), (colour, inverse, coverage) = place, drawing
    for i in lanes(lane, SPAN):
        share = ONE / (sums[WEIGHT + i] + f32(1e-36))
        red, green, blue = sums[RED + i] * share, sums[GREEN + i] * share, sums[BLUE + i] * share
        packed[fetch.CELL + i] = to_byte(red) | to_byte(green) << 8 | to_byte(blue) << 16
    inside, y = lanes(lane, min(SPAN, coverage.shape[1] - first)), index(row)
    for i in inside:
        paint(colour, first + i, row, packed[index(fetch.CELL + i)])
    for i in inside:
        x = index(first + i)
        inverse[y, x], coverage[y, x] = sums[index(INVERSE + i)], sums[index(TRUST + i)]


@inline
def blend_span(
    lane: Lane,
    place: Any,  # the span's first column and its row
    work: Any,  # each layer's scratch array, one for the sums, and the integer one
    layers: Floats,  # [K, H, W + SPARE] inverse distance in 1/m, 0 where empty; the nearest photo's first
    photos: Any,  # K of `Source.texels`, K of `Source.opacity`, [K, 2, LEVELS] of `Source.levels`, and seam offsets
    to_sources: Floats,  # [K, 4, 4] from the frame's axes to each photo's
    settings: Floats,  # [K, 4]
    curves: Floats,  # see `toning`
    angles: Floats,
    wraps: bool,  # the frame is a sphere, whose sides meet
    drawing: Any,  # out: the colour, inverse and coverage of a `Drawing`
) -> None:
    (scratch, sums, taps), (texels, opacities, levels, offsets) = work, photos
    for i in lanes(lane, SPAN):
        sums[RED + i] = sums[GREEN + i] = sums[BLUE + i] = sums[TRUST + i] = sums[INVERSE + i] = ZERO
        sums[WEIGHT + i] = sums[STRONGEST + i] = sums[FRONT + i] = sums[ASSURED + i] = ZERO
    for k in range(len(layers)):
        own = scratch[k]
        fetch.read_layer(lane, own, layers[k], place[0], place[1], wraps)
        for i in lanes(lane, SPAN):
            sums[FRONT + i] = raised(sums[FRONT + i], own[INVERSE + i])
    shown = 0  # a bit for each layer
    for k in range(len(layers)):
        own = scratch[k]
        if not _may_matter(lane, own, sums, settings[k, NEARNESS]):
            continue
        fetch.measure(lane, own, to_sources[k], angles, place)
        if _matters(lane, own, sums, settings[k, NEARNESS]):
            fetch.locate(lane, own)
            fetch.gather(lane, own, taps, texels[k], levels[k], opacities[k])
            fetch.interpolate(lane, own, taps)
            fetch.retouch(lane, own, curves[k])
            if len(offsets) > 1:
                fetch.add_offsets(lane, own, offsets[k], place, layers.shape[1])
            _admit(lane, own, sums, settings[k])
            for other in range(k):
                if shown >> other & 1:
                    _hide(lane, own, scratch[other])
            shown |= 1 << k
    for k in range(len(layers)):
        if shown >> k & 1:
            _accumulate(lane, sums, scratch[k])
    _deliver(lane, sums, taps, place, drawing)


@kernel
def blend_rows(
    start: int,
    stop: int,
    layers: Floats,
    photos: Any,
    to_sources: Floats,
    settings: Floats,
    curves: Floats,
    angles: Floats,
    wraps: bool,
    drawing: Any,
) -> None:
    # Loops over rows of one array do not vectorise.
    a, b, c, d, sums = [np.zeros(fetch.SCRATCH, np.float32) for _ in range(MAX_LAYERS + 1)]
    work = (a, b, c, d), sums, np.zeros(fetch.INTEGER_SCRATCH, np.int32)
    for left in range(0, drawing[1].shape[1], TILE):
        for row in range(start, stop):
            for first in range(left, min(left + TILE, drawing[1].shape[1]), SPAN):
                place = first, row
                blend_span(None, place, work, layers, photos, to_sources, settings, curves, angles, wraps, drawing)
