"""Blending the photos' layers by visibility, nearness and trust, span by span as `fetch` delivers them."""

from typing import Any

import numpy as np

from pantheon360.arrays import Bytes, Floats, Ints
from pantheon360.compiled import HALF, ONE, ZERO, clamp, f32, index, inline, kernel
from pantheon360.render import fetch
from pantheon360.render.fetch import BLUE, DETAIL, GREEN, INVERSE, LEAST_TRUST, OPACITY, RED, SPAN, TRUST
from pantheon360.render.source import LEAST_CONFIDENCE

WEIGHT, BACKING = fetch.U, fetch.V
# Columns of `settings`: what each layer counts for in this frame.
NEARNESS, PRESENCE, AT_HOME = range(3)

# One layer starts to hide another when it is nearer by this share, and hides it fully at twice that.
HIDING_GAP = f32(0.03)
LEAK = f32(0.002)  # no layer hides another entirely, so that at its own pose a photo always wins
UNLIKE = f32(40)  # the distance between colours at which two doubtful layers half back each other


@inline
def _weigh(scratch: Floats, this: int, settings: Floats) -> None:
    own = scratch[this]
    nearness = settings[this, NEARNESS]
    for i in range(SPAN):
        own[WEIGHT + i] = nearness * own[TRUST + i] * own[DETAIL + i]
    for other in range(len(settings)):
        if other != this:
            front, opacity = scratch[other], settings[other, PRESENCE] * (ONE - LEAK)
            for i in range(SPAN):
                gap = (front[INVERSE + i] - own[INVERSE + i]) / (front[INVERSE + i] * HIDING_GAP + f32(1e-3))
                own[WEIGHT + i] *= ONE - clamp(gap - ONE, ZERO, ONE) * front[OPACITY + i] * opacity


@inline
def _back(scratch: Floats, count: int) -> None:
    """Weigh each layer again by the weight of those of its colour, so that what differs is not shown half through."""
    for this in range(count):
        own = scratch[this]
        for i in range(SPAN):
            own[BACKING + i] = own[WEIGHT + i]
        for other in range(this):
            them = scratch[other]
            for i in range(SPAN):
                red, green = own[RED + i] - them[RED + i], own[GREEN + i] - them[GREEN + i]
                blue = own[BLUE + i] - them[BLUE + i]
                doubt = (ONE - max(own[OPACITY + i], them[OPACITY + i])) * (ONE / (UNLIKE * UNLIKE))
                alike = ONE / (ONE + (red * red + green * green + blue * blue) * doubt)
                own[BACKING + i] += alike * them[WEIGHT + i]
                them[BACKING + i] += alike * own[WEIGHT + i]


@inline
def _accumulate(sums: Floats, own: Floats, settings: Floats) -> None:
    presence, at_home = settings[PRESENCE], settings[AT_HOME]
    for i in range(SPAN):
        own[WEIGHT + i] *= own[BACKING + i]
    for channel in (RED, GREEN, BLUE):
        for i in range(SPAN):
            sums[index(channel + i)] += own[WEIGHT + i] * own[index(channel + i)]
    for i in range(SPAN):
        weight, inverse, strongest, kept = own[WEIGHT + i], own[INVERSE + i], sums[BACKING + i], sums[INVERSE + i]
        # Distance is the strongest layer's: a mean of two surfaces would float between them.
        sums[INVERSE + i] = inverse * f32(weight > strongest) + kept * f32(weight <= strongest)
        sums[BACKING + i] = max(strongest, weight)
        sums[WEIGHT + i] += weight
    for i in range(SPAN):
        # A fringe that no other photo covers is better filled than left as a ghost outline.
        covered = clamp((own[TRUST + i] - LEAST_TRUST) * f32(1 / LEAST_CONFIDENCE), at_home, ONE)
        sums[TRUST + i] = max(sums[TRUST + i], presence * covered * f32(own[TRUST + i] > 0))


@kernel
def blend_rows(
    start: int,
    stop: int,
    layers: Floats,  # [K, H, W] inverse distance in 1/m, 0 where a layer is empty
    texels: Any,  # K of `Source.texels`
    opacities: Any,  # K of `Source.opacity`
    levels: Ints,  # [K, LEVELS, 2]
    to_sources: Floats,  # [K, 4, 4] from the frame's axes to each photo's
    settings: Floats,  # [K, 3]
    retouch: Floats,  # [K, 3, 256] what to add to each level of each channel, to match exposures
    angles: Floats,
    colour: Bytes,  # out [H, W, 3]
    inverse: Floats,  # out [H, W] 1/m
    coverage: Floats,  # out [H, W] 0 in holes, 1 where a fully present photo saw the point
) -> None:
    count, _, width = layers.shape
    scratch = np.zeros((count, fetch.SCRATCH), np.float32)
    sums = np.empty(fetch.SCRATCH, np.float32)
    taps = np.zeros(fetch.INTEGER_SCRATCH, np.int32)
    for row in range(start, stop):
        for first in range(0, width, SPAN):
            for k in range(count):
                fetch.read_layer(scratch[k], layers[k], first, row)
                fetch.locate(scratch[k], to_sources[k], angles, first, row)
                fetch.gather(scratch[k], taps, texels[k], levels[k], opacities[k])
                fetch.interpolate(scratch[k], taps)
                fetch.retouch(scratch[k], retouch[k])
            for i in range(fetch.SCRATCH):
                sums[i] = 0
            for k in range(count):
                _weigh(scratch, k, settings)
            _back(scratch, count)
            for k in range(count):
                _accumulate(sums, scratch[k], settings[k])
            for i in range(SPAN):
                share = ONE / (sums[WEIGHT + i] + f32(1e-36))
                sums[RED + i] = clamp(sums[RED + i] * share + HALF, ZERO, f32(255))
                sums[GREEN + i] = clamp(sums[GREEN + i] * share + HALF, ZERO, f32(255))
                sums[BLUE + i] = clamp(sums[BLUE + i] * share + HALF, ZERO, f32(255))
            for i in range(min(SPAN, width - first)):
                y, x = index(row), index(first + i)
                colour[y, x, 0], colour[y, x, 1] = np.int32(sums[RED + i]), np.int32(sums[GREEN + i])
                colour[y, x, 2] = np.int32(sums[BLUE + i])
                inverse[y, x], coverage[y, x] = sums[INVERSE + i], sums[TRUST + i]
