"""Choosing all segments' planes together, by tree-reweighted message passing (Kolmogorov 2006).

Two neighbours share a plane, step between parallel ones, meet in a crease, or one hides the other. Each case depends
only on their distances at the border, so a message takes time in proportion to the number of planes.
"""

from typing import Any

import numpy as np

from pantheon360.arrays import Floats, Ints
from pantheon360.kernels.jit import f32, index, inline, kernel
from pantheon360.reconstruct.stereo.sweep.volume import BINS, Volume

IMPOSSIBLE = np.float32(1e4)
# Columns of a border's costs. Creases go by the axis that they run along, and outlines by the axis of the nearer plane.
PARALLEL, CREASE, FIRST_NEARER, SECOND_NEARER, MISFIT, DEPTH = 0, 1, 4, 7, 10, 11
FLIPPED = [0, 1, 2, 3, 7, 8, 9, 4, 5, 6, 10, 11]
REACH = 24  # steps by which a plane's distance at a border may differ from that at the segment's centre
GUARD = 8
SPAN = BINS + 2 * (REACH + GUARD)


def choose_planes(volume: Volume, costs: Floats, border_costs: Floats, passes: int) -> Ints:
    """A cell [S] for each segment, from the `costs` [S, 3, BINS] of planes and `border_costs` [B, 12].

    MISFIT is paid for each step by which two planes miss each other, and DEPTH for each across an outline.
    """
    ends, shifts = volume.segments.borders, volume.border_shifts().clip(-REACH, REACH) + REACH + GUARD
    senders, receivers = np.concatenate([ends, ends[:, ::-1]]).T
    order = np.argsort(senders, kind="stable")
    starts = np.searchsorted(senders[order], np.arange(len(costs) + 1))
    replies = np.argsort(order)[(order + len(ends)) % len(order)]
    shifts = np.concatenate([shifts, shifts[:, ::-1]])[order].astype(np.int32)
    prices = np.concatenate([border_costs, border_costs[:, FLIPPED]])[order].astype(np.float32)
    chosen = _pass_messages(costs.reshape(len(costs), -1), (starts, receivers[order], replies), shifts, prices, passes)
    return chosen + 3 * BINS * np.arange(len(costs))


@inline
def _widen(source: Floats, target: Floats, reach: int, price: Any) -> None:
    for z in range(3 * SPAN - 2 * reach):
        target[index(z + reach)] = min(source[index(z + reach)], min(source[z], source[index(z + 2 * reach)]) + price)


@inline
def _send(belief: Floats, reply: Floats, shifts: Ints, prices: Floats, work: Any, message: Floats) -> None:
    exact, near, spare, nearer, farther = work
    for z in range(3 * SPAN):
        exact[z] = IMPOSSIBLE
    for axis in range(3):
        source, target = index(axis * BINS), index(axis * SPAN + shifts[0, axis])
        for n in range(BINS):
            exact[target + index(n)] = belief[source + index(n)] - reply[source + index(n)]
    misfit, depth = prices[MISFIT], prices[DEPTH]
    _widen(exact, near, 1, misfit)
    _widen(near, spare, 2, f32(2) * misfit)
    _widen(spare, near, 3, f32(3) * misfit)
    x, y, up = prices[FIRST_NEARER], prices[FIRST_NEARER + 1], prices[FIRST_NEARER + 2]
    for z in range(SPAN):
        nearer[z] = min(exact[z] + x, min(exact[SPAN + z] + y, exact[2 * SPAN + z] + up))
        farther[z] = min(exact[z], min(exact[SPAN + z], exact[2 * SPAN + z]))
    before, beyond, least = IMPOSSIBLE, IMPOSSIBLE, IMPOSSIBLE
    for z in range(SPAN):
        before, beyond = min(before + depth, nearer[z]), min(beyond + depth, farther[SPAN - 1 - z])
        nearer[z], farther[SPAN - 1 - z], least = before, beyond, min(least, beyond)
    for axis in range(3):
        first, second, shift = (axis + 1) % 3, (axis + 2) % 3, index(shifts[1, axis])
        own, one, other = index(axis * SPAN) + shift, index(first * SPAN) + shift, index(second * SPAN) + shift
        step, to_one, to_other = prices[PARALLEL], prices[CREASE + second], prices[CREASE + first]
        hiding, target = prices[SECOND_NEARER + axis], index(axis * BINS)
        for each in range(BINS):
            n = index(each)
            joined = min(
                min(exact[own + n], near[own + n] + step), min(near[one + n] + to_one, near[other + n] + to_other)
            )
            message[target + n] = min(joined, min(nearer[shift + n], farther[shift + n] + hiding)) - least


@kernel
def _pass_messages(costs: Floats, graph: Any, shifts: Ints, prices: Floats, passes: int) -> Ints:
    (starts, receivers, replies), count = graph, len(costs)
    inbox, belief = np.zeros((len(receivers), 3 * BINS), np.float32), np.empty(3 * BINS, np.float32)
    a, b, c, d, e = [np.full(3 * SPAN, IMPOSSIBLE, np.float32) for _ in range(5)]
    chosen = np.zeros(count, np.int64)
    for turn in range(passes):
        way = 1 if turn % 2 == 0 else -1
        for place in range(count):
            node, ahead = place if way > 0 else count - 1 - place, 0
            for n in range(3 * BINS):
                belief[n] = costs[node, n]
            for edge in range(starts[node], starts[node + 1]):
                ahead += (receivers[edge] - node) * way > 0
                received = inbox[edge]
                for n in range(3 * BINS):
                    belief[n] += received[n]
            share = f32(1 / max(ahead, starts[node + 1] - starts[node] - ahead, 1))
            for n in range(3 * BINS):
                belief[n] *= share
            if turn == passes - 1:
                # Each choice binds those that follow, so that ties fall the same way.
                chosen[node] = belief.argmin()
                belief[:] = IMPOSSIBLE
                belief[chosen[node]] = 0
            for edge in range(starts[node], starts[node + 1]):
                if (receivers[edge] - node) * way > 0:
                    _send(belief, inbox[edge], shifts[edge], prices[edge], (a, b, c, d, e), inbox[replies[edge]])
    return chosen
