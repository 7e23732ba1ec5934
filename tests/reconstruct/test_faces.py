"""Placing walls and ceilings by their creases."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pantheon360 import sphere
from pantheon360.reconstruct.stereo.segments import find_segments
from pantheon360.reconstruct.stereo.sweep.adjustment import adjust_faces
from pantheon360.reconstruct.stereo.sweep.creases import SKIRTING
from pantheon360.reconstruct.stereo.sweep.faces import Faces

WIDTH, HEIGHT = 1024, 1.5
NORMALS = np.vstack([-np.eye(3), np.eye(3)])  # the floor is the third
PAINTS = np.array([170, 200, 70, 185, 215, 235])
AXES = sphere.LEVEL.T


def seen_from(position, offsets, paints=PAINTS):
    """A box room's photo, with a skirting in the walls' own paint, and its planes [6, 3]."""
    offsets = offsets - NORMALS @ position
    planes = NORMALS @ sphere.LEVEL / offsets[:, None]
    inverses = sphere.ray_grid(2 * WIDTH) @ planes.T
    walls = inverses.argmax(-1)
    skirted = (inverses * offsets / (offsets - SKIRTING * HEIGHT * (NORMALS[:, 2] == 0))).argmax(-1)
    grey = sphere.resize(paints[np.where(walls == 2, skirted, walls)].astype(np.uint8), WIDTH)
    return np.dstack([grey] * 3), planes


def adjusted(photos, planes, positions, pinned=None):
    """Inverse distances, from each photo's `planes` [6, 3] as the sweep would have handed them to its segments."""
    faces = {}
    for view, (photo, own) in enumerate(zip(photos, planes, strict=True)):
        segments = find_segments(photo)
        chosen = own(segments.centres) if callable(own) else own[(segments.centres @ own.T).argmax(1)]
        held = pinned(segments.centres) if pinned else np.zeros(len(chosen), bool)
        faces[view] = Faces(segments, chosen, held, np.tile(AXES, (len(chosen), 1, 1)), HEIGHT)
    level = SimpleNamespace(
        states=[SimpleNamespace(photo=each) for each in photos],
        poses=np.array([sphere.make_pose(sphere.LEVEL, each) for each in positions]),
        sources=[[other for other in faces if other != view] for view in faces],
    )
    return [(each * sphere.ray_grid(WIDTH)).sum(-1) for each in adjust_faces(level, faces)]


def errors(inverse, planes):
    return np.abs(inverse / (sphere.ray_grid(WIDTH) @ planes.T).max(-1) - 1)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_walls_that_are_a_step_off_move_to_their_creases_and_meet_there(seed):
    rng = np.random.default_rng(seed)
    offsets = np.array([*rng.uniform(1.2, 3, 2), HEIGHT, *rng.uniform(1.2, 3, 2), rng.uniform(0.9, 1.4)])
    photo, planes = seen_from(np.zeros(3), offsets)
    off = planes * np.exp(rng.choice([-0.035, 0.035], 6) * [1, 1, 0, 1, 1, 1])[:, None]
    assert np.quantile(errors(adjusted([photo], [off], [np.zeros(3)])[0], planes), 0.995) < 0.012


def test_a_photo_that_shows_no_crease_takes_its_walls_from_another():
    offsets, positions = np.array([2, 2.5, HEIGHT, 3, 2, 1.1]), np.array([[0, 0, 0], [0.8, -0.5, 0]])
    (clear, planes), (blank, truth) = seen_from(positions[0], offsets), seen_from(positions[1], offsets, 0 * PAINTS)
    off = truth * np.array([1.04, 0.96, 1, 1.04, 0.96, 1.04])[:, None]
    alone, helped = adjusted([blank], [off], positions[1:])[0], adjusted([clear, blank], [planes, off], positions)[1]
    assert np.quantile(errors(helped, truth), 0.9) < 0.012 < 0.03 < np.median(errors(alone, truth))


@pytest.mark.parametrize(("top", "found"), [(1.1, 1.15), (0.8, 0.8)])
def test_a_plain_ceiling_takes_the_next_rooms_height_unless_it_is_clearly_another(top, found):
    offsets = np.array([2, 2.5, HEIGHT, 3, 2, 1.1])
    clear, planes = seen_from(np.zeros(3), offsets)
    blank, off = seen_from(np.zeros(3), np.append(offsets[:5], found), 0 * PAINTS)
    inverse = adjusted([clear, blank], [planes, off], np.array([[0, 0, 0], [20, 0, 0]]))[1]
    assert 1 / inverse[0, 0] == pytest.approx(top, rel=0.012)


def test_a_round_wall_is_not_flattened():
    def steps(rays):
        ways = rays @ AXES
        across = np.abs(ways[:, :2]).argmax(1)
        return AXES.T[across] * (np.hypot(*ways.T[:2]) / 2 / ways[np.arange(len(ways)), across])[:, None]

    inverse = adjusted([np.full((WIDTH // 2, WIDTH, 3), 200, np.uint8)], [steps], [np.zeros(3)])[0]
    assert np.quantile(np.abs(2 * inverse[WIDTH // 4] - 1), 0.95) < 0.06


@pytest.mark.parametrize(("measured", "stands_out"), [(True, 0.04), (False, 0)])
def test_what_stands_out_of_a_plain_wall_stays_only_if_it_was_measured(measured, stands_out):
    photo, planes = seen_from(np.zeros(3), np.array([2, 2.5, HEIGHT, 3, 2, 1.1]))

    def patch(rays):
        return rays[:, 0] > np.cos(0.12)

    def found(rays):
        return planes[(rays @ planes.T).argmax(1)] * (1 + 0.04 * patch(rays))[:, None]

    inverse = adjusted([photo], [found], [np.zeros(3)], patch if measured else None)[0]
    assert sphere.look_up(errors(inverse, planes), np.array([1.0, 0, 0])) == pytest.approx(stands_out, abs=0.011)


def test_a_photo_without_a_face_keeps_its_planes():
    inverse = adjusted([np.zeros((WIDTH // 2, WIDTH, 3), np.uint8)], [lambda rays: rays / 100], [np.zeros(3)])[0]
    assert inverse == pytest.approx(0.01, rel=0.01)
