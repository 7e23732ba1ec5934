"""The add-on's own readers on damaged files. Set PANTHEON360_FUZZ_ROUNDS for a longer run."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest

ROUNDS = int(os.environ.get("PANTHEON360_FUZZ_ROUNDS", 300))
CACHE = Path(__file__).with_name("fixtures") / "shot-0.1" / "cache"
WORDS = [b"", b"-1", b"0", b"9" * 5000, b"1e9", b"x", b"list", b"double", b"ascii", b"end_header", b"\xff\xb2", b"\n"]
VALUES = [None, -1, 1e999, 10**400, float("nan"), "", "../x", "/", "\0", "\ud800", [], [[]], {}, [{}], True]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(CACHE, tmp_path / "cache")


def outcomes(addon, attempts):
    """Whether each attempt gave a result. Any error but a UserError fails the test."""
    results = set()
    for attempt in attempts:
        try:
            attempt()
        except addon.errors.UserError:
            results.add(False)
        else:
            results.add(True)
    return results


def test_a_damaged_ply_gives_points_or_a_message(addon, folder):
    files, chance = addon.cache.cache_files, random.Random(0)
    header, end, body = (folder / "points.ply").read_bytes().partition(b"end_header\n")

    def attempt():
        lines = [line.split() for line in (header + end).splitlines()]
        for _ in range(chance.randrange(3)):
            line = chance.choice(lines)
            line[chance.randrange(len(line))] = chance.choice(chance.choice([WORDS, *lines]))
        if chance.random() < 0.2:
            lines.insert(chance.randrange(len(lines)), chance.choice(lines))
        content = b"".join(b" ".join(line) + b"\n" for line in lines) + body
        (folder / "points.ply").write_bytes(content[: chance.choice([None, None, chance.randrange(len(content))])])
        points = files.read_points(folder)
        assert files.positions(points).shape == (len(points["point_radius"]), 3)

    assert outcomes(addon, [attempt] * ROUNDS) == {False, True}


def test_a_damaged_index_or_path_gives_poses_or_a_message(addon, folder):
    index, chance = folder / "transforms.json", random.Random(0)
    whole = json.loads(index.read_bytes()) | {"links": [{"first": "a", "second": "b", "strength": 1}]}
    whole["frames"][0] |= {"fov": 60, "shift": [0, 0], "blend": 0.5}
    whole["frames"][0]["second_transform_matrix"] = whole["frames"][1]["transform_matrix"]

    def damaged(value):
        if not (value and isinstance(value, dict | list)) or chance.random() < 0.15:
            return chance.choice(VALUES)
        copy, key = value.copy(), chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        copy[key] = damaged(value[key])
        return copy

    def attempt():
        index.write_text(json.dumps(chance.choice([damaged(whole), whole | {"frames": damaged(whole["frames"])}])))
        chance.choice(readers)()

    readers = [
        lambda: addon.cache.cache_files.read_photos(folder),
        lambda: addon.cache.cache_files.read_points(folder),
        lambda: addon.camera.path_files.read_path(index),
    ]
    assert outcomes(addon, [attempt] * ROUNDS) == {False, True}
