import numpy as np
import pytest

from pantheon360.reconstruct.layout.viterbi import best_run

COLUMNS, STEPS = 12, 7


@pytest.mark.parametrize("seed", range(10))
def test_the_run_is_that_of_a_search_over_every_transition(seed):
    random = np.random.default_rng(seed)
    # Sums of whole numbers are exact, and these are large enough for ties to be rare.
    scores = random.integers(0, 20_000, (COLUMNS, 3, STEPS)).astype(np.float32)
    corners, jumps = (random.integers(0, most, COLUMNS).astype(np.float32) for most in (15_000, 3_000))
    moves, states = random.integers(-2, 3, (COLUMNS, 3)), np.empty((COLUMNS, 2), int)
    kinds, steps = np.indices((3, STEPS)).reshape(2, -1)
    order = np.arange(-(COLUMNS // 4), COLUMNS + COLUMNS // 4) % COLUMNS
    totals, runs = scores[order[0]].ravel(), np.arange(3 * STEPS)[:, None]
    for column in order[1:]:
        goes_on = (kinds[:, None] == kinds) & (steps[:, None] - moves[column, kinds, None] == steps)
        offers = totals - ~goes_on * (corners[column] + jumps[column] * np.abs(steps[:, None] - steps))
        totals, runs = offers.max(1) + scores[column].ravel(), np.c_[runs[offers.argmax(1)], np.arange(3 * STEPS)]
    assert best_run(scores, moves, corners, jumps, states) == totals.max()
    assert (states @ [STEPS, 1]).tolist() == runs[totals.argmax(), COLUMNS // 4 :][:COLUMNS].tolist()
