"""The box structure of MP4 and QuickTime files (ISO/IEC 14496-12), as far as metadata needs it."""

import mmap
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pantheon360.files import reading

SAMPLE_TABLE = (b"mdia", b"minf", b"stbl")
LARGEST_MOOV = 1 << 28  # bytes; a day of video needs a tenth of it
MOST_BOXES = 1 << 20  # in one list; a fragmented file has two for each fragment
MEDIA_BOXES = {b"moov", b"mdat", b"moof"}

Child = tuple[bytes, bytes]  # a box's type and payload


@dataclass(frozen=True)
class Box:
    kind: bytes
    start: int
    body: int  # where the payload starts
    end: int


def read_moov(path: Path) -> bytes:
    """The payload of the file's index. A file that is cut short is refused; FFmpeg would read it up to the cut."""
    with _mapped(path) as content, reading(path, "an MP4 video"):
        moov = _find_moov(content)
        index = content[moov.body : moov.end]
        tracks = [payload for kind, payload in children(index) if kind == b"trak"]
        sizes = [find(track, *SAMPLE_TABLE, b"stsz")[12:] for track in tracks]
        # FFmpeg would end the track at such a frame without a word.
        if sum(np.frombuffer(each, ">u4", len(each) // 4).sum(dtype=int) for each in sizes) > len(content):
            raise ValueError("it is cut short, or its index is damaged")
        return index


def copy_with_moov(source: Path, output: Path, change: Callable[[bytes], bytes]) -> None:
    """Copy the unfragmented MP4 `source` to `output`, with `change` applied to the payload of its index."""
    with _mapped(source) as content:
        with reading(source, "an MP4 video"):
            old = _find_moov(content)
            moov = change(content[old.body : old.end])
            growth = len(box(b"moov", moov)) - (old.end - old.start)
            moov = edit(moov, (b"trak", *SAMPLE_TABLE), partial(_shift_chunks, old.start, growth))
        with output.open("wb") as file, memoryview(content) as view:
            file.write(view[: old.start])
            file.write(box(b"moov", moov))
            file.write(view[old.end :])


def box(kind: bytes, *payload: bytes) -> bytes:
    return struct.pack(">I4s", 8 + sum(map(len, payload)), kind) + b"".join(payload)


def children(content: bytes) -> list[Child]:
    found = list(_boxes(content))
    if not all(each.body <= each.end <= len(content) for each in found):
        raise ValueError("its index is damaged")
    return [(each.kind, content[each.body : each.end]) for each in found]


def joined(boxes: Iterable[Child]) -> bytes:
    return b"".join(box(*child) for child in boxes)


def find(content: bytes, *route: bytes) -> bytes:
    """The payload of the first box that `route` leads to; empty if there is none."""
    for step in route:
        content = next((payload for kind, payload in children(content) if kind == step), b"")
    return content


def edit(content: bytes, route: tuple[bytes, ...], change: Callable[[bytes], bytes]) -> bytes:
    """`content` with `change` applied to the payload of every box that `route` leads to."""
    if not route:
        return change(content)
    return joined(
        (kind, edit(payload, route[1:], change) if kind == route[0] else payload) for kind, payload in children(content)
    )


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    with reading(path, "an MP4 video"), path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with content:
        yield content


def _boxes(content: bytes | mmap.mmap) -> Iterator[Box]:
    """The boxes as their headers state them. The last may not fit in `content`."""
    start = 0
    for _ in range(MOST_BOXES):
        # QuickTime may close a list of boxes with four zero bytes.
        if start + 8 > len(content):
            return
        size, kind = struct.unpack_from(">I4s", content, start)
        body, end = start + 8, start + size if size else len(content)
        if size == 1:
            body, end = body + 8, start + int.from_bytes(content[body : body + 8])
        yield Box(kind, start, body, end)
        if end < body:
            return
        start = end
    raise ValueError("it has too many boxes")


def _find_moov(content: mmap.mmap) -> Box:
    whole: list[Box] = []
    for each in _boxes(content):
        if each.body <= each.end <= len(content):
            whole += [each] if each.kind in MEDIA_BOXES else []
        # Insta360 and Samsung cameras append data that is not a box, and players ignore it.
        elif each.kind in MEDIA_BOXES or not {b"moov", b"mdat"} <= {box.kind for box in whole}:
            raise ValueError("it is cut short, or is not an MP4")
    indexes = [each for each in whole if each.kind == b"moov"]
    if len(indexes) != 1 or indexes[0].end - indexes[0].start > LARGEST_MOOV:
        raise ValueError("it has no usable index")
    return indexes[0]


def _shift_chunks(moov_start: int, growth: int, table: bytes) -> bytes:
    """Media stored after the index moves along by as many bytes as the index grew."""
    shifted = []
    for kind, payload in children(table):
        if dtype := {b"stco": ">u4", b"co64": ">i8"}.get(kind):
            offsets = np.frombuffer(payload, dtype, offset=8).astype(np.int64)
            offsets[offsets > moov_start] += growth
            if (offsets.astype(dtype) != offsets).any():
                raise ValueError("its 32-bit index has no room left")
            payload = payload[:8] + offsets.astype(dtype).tobytes()
        shifted.append((kind, payload))
    return joined(shifted)
