"""The best run of walls around a panorama, by Viterbi's algorithm. A state is a type of wall and a distance step."""

import numpy as np

from pantheon360.arrays import Floats, Ints
from pantheon360.kernels.jit import index, kernel


@kernel
def best_run(scores: Floats, moves: Ints, corners: Floats, jumps: Floats, states: Ints) -> float:
    """Fill `states` [COLUMNS, 2] with each column's type and step, and return their total of `scores` [COLUMNS, 3, S].

    A wall that goes on into a column changes its step by `moves` [COLUMNS, 3]. Another one starts there at the cost of
    `corners` [COLUMNS], and of `jumps` [COLUMNS] for each step that it skips.
    """
    columns, kinds, count = scores.shape
    # Going half as far again round the circle lets the two ends agree.
    lead = columns // 4
    totals, fresh = np.empty((columns + 2 * lead, kinds, count), np.float32), np.empty(count, np.float32)
    for place in range(len(totals)):
        column, before = (place - lead) % columns, totals[place - 1]
        for step in range(count):
            fresh[step] = max(before[0, step], before[1, step], before[2, step]) - corners[column] if place else 0
        rising, falling = fresh[0], fresh[count - 1]
        for step in range(count):
            fresh[step] = rising = max(fresh[step], rising - jumps[column])
            fresh[index(count - 1 - step)] = falling = max(fresh[index(count - 1 - step)], falling - jumps[column])
        for kind in range(kinds):
            total, move = totals[place, kind], moves[column, kind]
            for step in range(count):
                total[step] = fresh[step] + scores[column, kind, step]
            for offset in range(count - abs(move) if place else 0):
                at, source = index(offset + max(move, 0)), index(offset + max(-move, 0))
                total[at] = max(fresh[at], before[kind, source]) + scores[column, kind, at]

    kind, step = divmod(totals[-1].argmax(), count)
    best = totals[-1, kind, step]
    for place in range(len(totals) - 1, lead - 1, -1):
        column, before = (place - lead) % columns, totals[place - 1]
        states[column, 0], states[column, 1] = kind, step
        same, most, previous = kind * count + step - moves[column, kind], np.float32(-1e30), 0
        for other in range(kinds):
            for source in range(count):
                goes_on = other == kind and other * count + source == same
                cost = 0 if goes_on else corners[column] + jumps[column] * abs(source - step)
                if before[other, source] - cost > most:
                    most, previous = before[other, source] - cost, other * count + source
        kind, step = divmod(previous, count)
    return best
