"""Which photos are read again, and which stay ready."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import synthetic
from pantheon360.cache.erase import erase
from pantheon360.cache.store import load_cache
from pantheon360.media.images import write_png
from pantheon360.processors import CPU, Cores
from pantheon360.render.shelf import Shelf

WIDTH = 64


@pytest.mark.parametrize(("room_for", "read_again"), [(0, [0, 1, 2]), (2.5, [0, 1]), (10, [])])
def test_only_what_is_past_the_budget_is_read_again(room_for, read_again):
    view, reads = synthetic.room_cache(synthetic.POSES[:1], WIDTH).views[0], Counter()
    views = [replace(view, read=lambda number=number: reads.update([number]) or view.read()) for number in range(5)]
    shelf, processor = Shelf(), Cores()
    processor.spare_bytes = room_for * Shelf().fetch([view], WIDTH, CPU, False)[0].size
    for each in views + views[::-1]:
        shelf.fetch([each], WIDTH, processor, False)
    assert reads == Counter([*range(5), *read_again])


def test_a_cache_that_is_opened_again_stays_ready_until_its_pixels_differ(room_folder, tmp_path):
    folder, shelf = shutil.copytree(room_folder, tmp_path / "cache"), Shelf()

    def ready(width=WIDTH, deleted=None):
        cache = load_cache(folder)
        if deleted:
            np.savez(tmp_path / "erase.npz", deleted=[deleted], kept=[[9, 9, 9]])
            cache = erase(cache, tmp_path / "erase.npz")
        return shelf.fetch(cache.views[:1], width, CPU, True)[0]

    first, erased = ready(), ready(deleted=[0, 0, 0])
    assert ready() is first and ready(deleted=[0, 0, 0]) is erased
    assert len({id(each) for each in (first, erased, ready(2 * WIDTH), ready(deleted=[1, 0, 0]))}) == 4
    write_png(folder / "photos" / "000.png", 255 - load_cache(folder).views[0].read().photo)
    assert not np.array_equal(ready().source.texels, first.source.texels)
