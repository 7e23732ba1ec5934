"""Google's spherical video metadata, versions 1 and 2, written into an MP4's boxes. No library writes these."""

import mmap
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pantheon360.errors import UserError
from pantheon360.files import reading

SOFTWARE = b"Pantheon360"
V1_UUID = bytes.fromhex("ffcc8263f8554a938814587a02521fdd")
V1_XML = (
    b'<?xml version="1.0"?><rdf:SphericalVideo xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
    b'xmlns:GSpherical="http://ns.google.com/videos/1.0/spherical/">'
    b"<GSpherical:Spherical>true</GSpherical:Spherical><GSpherical:Stitched>true</GSpherical:Stitched>"
    b"<GSpherical:StitchingSoftware>%s</GSpherical:StitchingSoftware>"
    b"<GSpherical:ProjectionType>equirectangular</GSpherical:ProjectionType></rdf:SphericalVideo>" % SOFTWARE
)
SAMPLE_TABLE = (b"mdia", b"minf", b"stbl")
SAMPLE_ENTRY_FIELDS = 78  # bytes before a visual sample entry's child boxes
OPTIONAL_BOXES = {b"pasp", b"clap", b"colr", b"btrt", b"fiel"}  # version 2's boxes go before these
LARGEST_MOOV = 1 << 28  # bytes; a day of video needs a tenth of it


@dataclass(frozen=True)
class Box:
    kind: bytes
    start: int
    body: int  # where the payload starts
    end: int


def write_tagged(source: Path, output: Path) -> None:
    """Copy the unfragmented MP4 `source` to `output`, marked as a mono full sphere. Earlier marks are replaced."""
    with _mapped(source) as content:
        with reading(source, "an MP4 video"):
            box = _find_moov(content)
            moov = _tag_moov(content[box.body : box.end])
            growth = len(_box(b"moov", moov)) - (box.end - box.start)
            moov = _edit(moov, (b"trak", *SAMPLE_TABLE), partial(_shift_chunks, box.start, growth))
        with output.open("wb") as file, memoryview(content) as view:
            file.write(view[: box.start])
            file.write(_box(b"moov", moov))
            file.write(view[box.end :])


def check_whole(path: Path) -> None:
    """Refuse an MP4 that is cut short, which FFmpeg would read up to the cut without a word."""
    with _mapped(path) as content, reading(path, "an MP4 video"):
        _find_moov(content)


def is_tagged_by_us(path: Path) -> bool:
    try:
        with _mapped(path) as content:
            box = _find_moov(content)
            return V1_UUID + V1_XML in content[box.body : box.end]
    except (UserError, ValueError):
        return False


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    with reading(path, "an MP4 video"), path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with content:
        yield content


def _box(kind: bytes, *payload: bytes) -> bytes:
    return struct.pack(">I4s", 8 + sum(map(len, payload)), kind) + b"".join(payload)


def _boxes(content: bytes | mmap.mmap) -> Iterator[Box]:
    start = 0
    # QuickTime may close a list of boxes with four zero bytes.
    while start + 8 <= len(content):
        size, kind = struct.unpack_from(">I4s", content, start)
        body = start + 8
        if size == 1:
            size, body = int.from_bytes(content[body : body + 8]), body + 8
        end = start + size if size else len(content)
        if not body <= end <= len(content):
            raise ValueError("it is cut short, or is not an MP4")
        yield Box(kind, start, body, end)
        start = end


def _children(content: bytes) -> list[tuple[bytes, bytes]]:
    return [(box.kind, content[box.body : box.end]) for box in _boxes(content)]


def _joined(children: list[tuple[bytes, bytes]]) -> bytes:
    return b"".join(_box(*child) for child in children)


def _edit(content: bytes, route: tuple[bytes, ...], change: Callable[[bytes], bytes]) -> bytes:
    """`content` with `change` applied to the payload of every box that `route` leads to."""
    if not route:
        return change(content)
    return _joined(
        [
            (kind, _edit(payload, route[1:], change) if kind == route[0] else payload)
            for kind, payload in _children(content)
        ]
    )


def _find_moov(content: mmap.mmap) -> Box:
    indexes = [box for box in _boxes(content) if box.kind == b"moov"]
    if len(indexes) != 1 or indexes[0].end - indexes[0].start > LARGEST_MOOV:
        raise ValueError("it has no usable index")
    return indexes[0]


def _tag_moov(moov: bytes) -> bytes:
    if not any(kind == b"trak" and _is_video(payload) for kind, payload in _children(moov)):
        raise ValueError("it has no video track")
    return _edit(moov, (b"trak",), _tag_track)


def _is_video(track: bytes) -> bool:
    media = dict(_children(track)).get(b"mdia", b"")
    return dict(_children(media)).get(b"hdlr", b"")[8:12] == b"vide"


def _tag_track(track: bytes) -> bytes:
    if not _is_video(track):
        return track
    children = _children(_edit(track, (*SAMPLE_TABLE, b"stsd"), _tag_sample_entries))
    kept = [(kind, payload) for kind, payload in children if not (kind == b"uuid" and payload.startswith(V1_UUID))]
    return _joined([*kept, (b"uuid", V1_UUID + V1_XML)])


def _tag_sample_entries(description: bytes) -> bytes:
    version = bytes(4)
    projection = _box(b"proj", _box(b"prhd", version, bytes(12)), _box(b"equi", version, bytes(16)))
    marks = [(b"st3d", version + b"\0"), (b"sv3d", _box(b"svhd", version, SOFTWARE, b"\0") + projection)]
    entries = []
    for codec, entry in _children(description[8:]):
        if len(entry) < SAMPLE_ENTRY_FIELDS:
            raise ValueError("its video description is cut short")
        kept = [child for child in _children(entry[SAMPLE_ENTRY_FIELDS:]) if child[0] not in dict(marks)]
        ordered = sorted(kept + marks, key=lambda child: child[0] in OPTIONAL_BOXES)
        entries.append((codec, entry[:SAMPLE_ENTRY_FIELDS] + _joined(ordered)))
    return description[:8] + _joined(entries)


def _shift_chunks(moov_start: int, growth: int, table: bytes) -> bytes:
    """Media stored after the index moves along by as many bytes as the index grew."""
    children = []
    for kind, payload in _children(table):
        if dtype := {b"stco": ">u4", b"co64": ">i8"}.get(kind):
            offsets = np.frombuffer(payload, dtype, offset=8).astype(np.int64)
            offsets[offsets > moov_start] += growth
            if (offsets.astype(dtype) != offsets).any():
                raise ValueError("its 32-bit index has no room left")
            payload = payload[:8] + offsets.astype(dtype).tobytes()
        children.append((kind, payload))
    return _joined(children)
