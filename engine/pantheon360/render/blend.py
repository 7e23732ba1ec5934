"""Fetching each layer's colour from its photo, and blending the layers by visibility and nearness.

A row is worked in spans, one step at a time over flat scratch arrays with constant offsets, because that is the
form in which the compiler turns the arithmetic into vector instructions.
"""

from typing import Any

import numpy as np

from pantheon360.arrays import Array, Bytes, Floats, Ints
from pantheon360.compiled import (
    HALF,
    ONE,
    TINY,
    ZERO,
    clamp,
    dot,
    f32,
    index,
    inline,
    kernel,
    move,
    pixel_ray,
    project,
    read_motion,
)
from pantheon360.render.source import LEAST_CONFIDENCE, LEVELS, MARGIN, OUTPUT_LEVEL

SPAN = 64
# Rows of a layer's scratch array.
U, V, DETAIL, RED, GREEN, BLUE, TRUST, INVERSE, FRACTION_X, LEVEL, FRACTION_Y, WEIGHT, OPACITY = range(
    0, 13 * SPAN, SPAN
)
BACKING = U  # free by then
LAYER_SCRATCH = 13 * SPAN
# Columns of `settings`: what each layer counts for in this frame.
NEARNESS, PRESENCE, AT_HOME = range(3)

# One layer starts to hide another when it is nearer by this share, and hides it fully at twice that.
HIDING_GAP = f32(0.03)
LEAK = f32(0.002)  # no layer hides another entirely, so that at its own pose a photo always wins
UNLIKE = f32(40.0)  # the distance between colours at which two doubtful layers half back each other
LEAST_TRUST = f32(0.004)
ALMOST_ONE = f32(1 - 2e-7)


@inline
def _locate(scratch: Floats, layer: Floats, to_source: Floats, angles: Floats, first: int, row: int) -> None:
    """Where the span's points lie in the photo, and how much larger the photo shows them than the frame does."""
    motion = read_motion(to_source)
    height, width = layer.shape
    above, below = index(max(row - 1, 0)), index(min(row + 1, height - 1))
    count = min(SPAN, width - first)
    for i in range(count):
        scratch[LEVEL + i] = layer[index(row), index(first + i)]
        scratch[INVERSE + i] = min(layer[above, index(first + i)], layer[below, index(first + i)])
    scratch[LEVEL - 1], scratch[LEVEL + count] = layer[row, first - 1], layer[row, (first + count) % width]
    for i in range(SPAN):
        # A pixel far behind both its neighbours is a crack between patches.
        around = max(scratch[INVERSE + i], min(scratch[LEVEL + i - 1], scratch[LEVEL + i + 1]))
        scratch[INVERSE + i] = around if around * f32(0.9) > scratch[LEVEL + i] else scratch[LEVEL + i]
    for i in range(SPAN):
        point = move(motion, pixel_ray(angles, first + i, row), scratch[INVERSE + i])
        u, v = project(point)
        scratch[U + i], scratch[V + i] = clamp(u, ZERO, ALMOST_ONE), clamp(v, ZERO, ALMOST_ONE)
        shrink = ONE / (dot(point, point) + TINY)  # in area
        scratch[DETAIL + i] = min(shrink, f32(3))  # a photo taken nearer the point shows more of it
        level = f32(OUTPUT_LEVEL)
        for step in range(OUTPUT_LEVEL):
            level += (ONE if shrink < f32(0.7 / 2**step) else ZERO) - (ONE if shrink > f32(2 * 2**step) else ZERO)
        scratch[LEVEL + i] = min(level, f32(LEVELS - 1))


@inline
def _gather(scratch: Floats, taps: Array, texels: Array, levels: Ints, opacity: Bytes) -> None:
    """Copy the 4x4 texels around each point into `taps` [16 * SPAN]."""
    for i in range(SPAN):
        u, v = scratch[U + i], scratch[V + i]
        solid = opacity[index(np.int32(v * f32(opacity.shape[0]))), index(np.int32(u * f32(opacity.shape[1])))]
        scratch[OPACITY + i] = f32(solid) * f32(1 / 255)
        level = index(np.int32(scratch[LEVEL + i]))
        width = levels[level, 1]
        x, y = u * f32(width) + f32(MARGIN - 1.5), v * f32(width // 2) + f32(MARGIN - 1.5)
        left, top = np.int32(x), np.int32(y)
        scratch[FRACTION_X + i], scratch[FRACTION_Y + i] = x - f32(left), y - f32(top)
        stride = width + 2 * MARGIN
        corner = levels[level, 0] + top * stride + left
        for down in range(4):
            for across in range(4):
                taps[(4 * down + across) * SPAN + i] = texels[index(corner + down * stride + across)]


@inline
def _cubic(t: Any) -> tuple[Any, Any, Any, Any]:
    """Keys' cubic convolution weights for the four texels around the fraction `t`."""
    a, s = f32(-0.6), ONE - t
    before, after = a * t * s * s, a * s * t * t
    second = ((a + f32(2)) * t - (a + f32(3))) * t * t + ONE
    return before, second, ONE - before - second - after, after


@inline
def _tap_row(taps: Array, at: int, shift: Any, weights: Any) -> Any:
    total = ZERO
    total += weights[0] * f32(np.int32((taps[at] >> shift) & 255))
    total += weights[1] * f32(np.int32((taps[at + SPAN] >> shift) & 255))
    total += weights[2] * f32(np.int32((taps[at + 2 * SPAN] >> shift) & 255))
    return total + weights[3] * f32(np.int32((taps[at + 3 * SPAN] >> shift) & 255))


@inline
def _tap_square(taps: Array, i: int, shift: Any, across: Any, down: Any) -> Any:
    upper = down[0] * _tap_row(taps, i, shift, across) + down[1] * _tap_row(taps, 4 * SPAN + i, shift, across)
    lower = down[2] * _tap_row(taps, 8 * SPAN + i, shift, across)
    return upper + lower + down[3] * _tap_row(taps, 12 * SPAN + i, shift, across)


@inline
def _filter(scratch: Floats, taps: Array) -> None:
    for i in range(SPAN):
        across, down = _cubic(scratch[FRACTION_X + i]), _cubic(scratch[FRACTION_Y + i])
        scratch[RED + i] = _tap_square(taps, i, 0, across, down)
        scratch[GREEN + i] = _tap_square(taps, i, 8, across, down)
        scratch[BLUE + i] = _tap_square(taps, i, 16, across, down)
        trust = clamp(_tap_square(taps, i, 24, across, down) * f32(1 / 255), LEAST_TRUST, ONE)
        scratch[TRUST + i] = trust if scratch[INVERSE + i] > 0 else ZERO


@inline
def _retouch(scratch: Floats, table: Floats) -> None:
    for channel in range(3):
        for i in range(RED + channel * SPAN, RED + (channel + 1) * SPAN):
            scratch[i] += table[channel, index(np.int32(clamp(scratch[i], ZERO, f32(255))))]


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
        weight = own[WEIGHT + i] * own[BACKING + i]
        sums[RED + i] += weight * own[RED + i]
        sums[GREEN + i] += weight * own[GREEN + i]
        sums[BLUE + i] += weight * own[BLUE + i]
        sums[WEIGHT + i] += weight
        # Distance is the strongest layer's: a mean of two surfaces would float between them.
        sums[INVERSE + i] = own[INVERSE + i] if weight > sums[BACKING + i] else sums[INVERSE + i]
        sums[BACKING + i] = max(sums[BACKING + i], weight)
        # A fringe that no other photo covers is better filled than left as a ghost outline.
        covered = clamp((own[TRUST + i] - LEAST_TRUST) * f32(1 / LEAST_CONFIDENCE), at_home, ONE)
        sums[TRUST + i] = max(sums[TRUST + i], presence * covered if own[INVERSE + i] > 0 else ZERO)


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
    scratch = np.zeros((count, LAYER_SCRATCH), np.float32)
    sums = np.empty(LAYER_SCRATCH, np.float32)
    taps = np.empty(16 * SPAN, np.int32)
    for row in range(start, stop):
        for first in range(0, width, SPAN):
            for k in range(count):
                _locate(scratch[k], layers[k], to_sources[k], angles, first, row)
                _gather(scratch[k], taps, texels[k], levels[k], opacities[k])
                _filter(scratch[k], taps)
                _retouch(scratch[k], retouch[k])
            for i in range(LAYER_SCRATCH):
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
