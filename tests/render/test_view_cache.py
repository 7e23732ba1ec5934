"""Which photos are read again, and which stay ready."""

import shutil
from collections import Counter
from dataclasses import replace
from functools import partial
from threading import Event

import numpy as np
import pytest

import synthetic
from pantheon360.cache.erase import erase
from pantheon360.cache.model import Cache
from pantheon360.cache.store import load_cache
from pantheon360.errors import UserError
from pantheon360.jobs.frames.generators import reproject
from pantheon360.kernels.backend import CPU, Backend
from pantheon360.media.images import write_png
from pantheon360.render.view_cache import ViewCache, ViewRequest

WIDTH = 64


def request(view, width=WIDTH, backend=CPU):
    return ViewRequest(view.read, width, True, backend.name, backend, view.width)


@pytest.mark.parametrize(("room_for", "read_again"), [(0, [0, 1, 2]), (2.5, [0, 1]), (10, [])])
def test_only_what_is_past_the_budget_is_read_again(room_for, read_again):
    view, reads = synthetic.room_cache(synthetic.POSES[:1], WIDTH).views[0], Counter()
    views = [replace(view, read=lambda number=number: reads.update([number]) or view.read()) for number in range(5)]
    view_cache, backend = ViewCache(), Backend()
    backend.spare_bytes = room_for * request(view).prepare().size
    for each in views + views[::-1]:
        view_cache.fetch([request(each, backend=backend)])
    assert reads == Counter([*range(5), *read_again])


def test_a_photo_is_read_ahead_of_its_frames_and_only_once():
    poses = np.array([synthetic.pose_at(x, -1) for x in np.linspace(-2, 2, 7)])
    views, reads, fifth_read = synthetic.room_cache(poses, WIDTH).views, Counter(), Event()

    def read(number):
        reads.update([number])
        if number == 4:
            fifth_read.set()
        return views[number].read()

    cache = Cache([replace(view, read=partial(read, number)) for number, view in enumerate(views)])
    for view, original in zip(cache.views, views, strict=True):
        view.read.geometry = lambda original=original: (original.read().distance, None)  # as a stored view has
    frames = reproject(cache, poses, WIDTH)
    made = [next(frames), next(frames)]  # of photos 0 to 3
    assert fifth_read.wait(60)
    made += frames
    assert reads == Counter(range(7))
    assert all(np.abs(a.colour.astype(int) - b.read().photo).max() <= 1 for a, b in zip(made, views, strict=True))


def test_a_photo_that_fails_while_read_ahead_is_reported():
    def read():
        raise UserError("damaged")

    view_cache, broken = ViewCache(), ViewRequest(read, WIDTH, False, CPU.name, CPU, WIDTH)
    view_cache.expect([broken])
    with pytest.raises(UserError, match="damaged"):
        view_cache.fetch([broken])


def test_a_cache_that_is_opened_again_stays_ready_until_its_pixels_differ(room_folder, tmp_path):
    folder, view_cache = shutil.copytree(room_folder, tmp_path / "cache"), ViewCache()

    def ready(width=WIDTH, deleted=None):
        cache = load_cache(folder)
        if deleted:
            np.savez(tmp_path / "erase.npz", deleted=[deleted], kept=[[9, 9, 9]])
            cache = erase(cache, tmp_path / "erase.npz")
        return view_cache.fetch([request(cache.views[0], width)])[0]

    first, erased = ready(), ready(deleted=[0, 0, 0])
    assert ready() is first and ready(deleted=[0, 0, 0]) is erased
    assert len({id(each) for each in (first, erased, ready(2 * WIDTH), ready(deleted=[1, 0, 0]))}) == 4
    write_png(folder / "photos" / "000.png", 255 - load_cache(folder).views[0].read().photo)
    assert not np.array_equal(ready().source.texels, first.source.texels)
