"""Google's spherical video metadata, versions 1 and 2, and its spatial audio metadata. No library writes these."""

import re
import struct
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pantheon360.errors import UserError
from pantheon360.files import reading
from pantheon360.media.video.boxes import (
    SAMPLE_TABLE,
    Child,
    box,
    children,
    copy_with_moov,
    edit,
    find,
    joined,
    read_moov,
)

SOFTWARE = b"Pantheon360"
SIGNATURE = (b"free", SOFTWARE)  # in the index of every video that we write, flat ones too
VERSION = bytes(4)  # and flags, with which each of version 2's leaf boxes starts
V1_UUID = bytes.fromhex("ffcc8263f8554a938814587a02521fdd")
V1_XML = (
    b'<?xml version="1.0"?><rdf:SphericalVideo xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
    b'xmlns:GSpherical="http://ns.google.com/videos/1.0/spherical/">'
    b"<GSpherical:Spherical>true</GSpherical:Spherical><GSpherical:Stitched>true</GSpherical:Stitched>"
    b"<GSpherical:StitchingSoftware>Pantheon360</GSpherical:StitchingSoftware>"
    b"<GSpherical:ProjectionType>equirectangular</GSpherical:ProjectionType>%s</rdf:SphericalVideo>"
)
MONO, TOP_BOTTOM, LEFT_RIGHT = range(3)  # the stereo modes of `st3d`
V1_STEREO_MODES = {TOP_BOTTOM: b"top-bottom", LEFT_RIGHT: b"left-right"}
PICTURE_BOXES = (b"st3d", b"sv3d", b"vexu", b"hfov")  # the last two are Apple's counterparts
SOUND_BOXES = (b"SA3D", b"SAND")  # ambisonic, and head-locked
OPTIONAL_BOXES = {b"pasp", b"clap", b"colr", b"btrt", b"fiel"}  # version 2's boxes go before these
VISUAL_FIELDS = 78  # bytes before a sample entry's child boxes
SOUND_FIELDS = {0: 28, 1: 44, 2: 64}  # the same for sound, by QuickTime's version of the entry

Boxes = tuple[Child, ...]


@dataclass(frozen=True)
class Marks:
    """What tells a player how to show a video and place its sound."""

    picture: Boxes = ()  # of the picture's sample entry
    xml: bytes = b""  # version 1
    sounds: tuple[Boxes, ...] = ()  # of each sound track's sample entry, in the tracks' order


def equirectangular(stereo: int = MONO, pose: tuple[float, ...] = (0, 0, 0), side_crop: float = 0.0) -> Marks:
    """`pose` is yaw, pitch and roll in degrees. `side_crop` is the share of the sphere missing on each side."""
    angles = struct.pack(">3i", *(round(angle * 2**16) for angle in pose))
    bounds = struct.pack(">4I", 0, 0, *[int(side_crop * (2**32 - 1))] * 2)
    projection = box(b"proj", box(b"prhd", VERSION, angles), box(b"equi", VERSION, bounds))
    picture = (b"st3d", VERSION + bytes([stereo])), (b"sv3d", box(b"svhd", VERSION, SOFTWARE, b"\0") + projection)
    mode = b"<GSpherical:StereoMode>%s</GSpherical:StereoMode>" % V1_STEREO_MODES[stereo] if stereo else b""
    # Readers of version 1, FFmpeg among them, ignore its crop and would stretch the picture all round.
    return Marks(picture, b"" if side_crop else V1_XML % mode)


VIEW_MARKS = {
    "sphere": equirectangular(),
    "stereo": equirectangular(TOP_BOTTOM),
    "vr180": equirectangular(LEFT_RIGHT, side_crop=0.25),
    "flat": Marks(),
}


def write_tagged(source: Path, output: Path, marks: Marks = VIEW_MARKS["sphere"]) -> None:
    """Copy the unfragmented MP4 `source` to `output`, with `marks` in place of any earlier ones."""
    copy_with_moov(source, output, partial(_tag_moov, marks))


def is_tagged_by_us(path: Path) -> bool:
    try:
        moov = read_moov(path)
    except UserError:
        return False
    return box(*SIGNATURE) in moov or V1_UUID + VIEW_MARKS["sphere"].xml in moov


def read_picture_marks(path: Path) -> Marks | None:
    """The marks of the MP4's first picture, in both versions where both can say the same. None if it has none."""
    moov = read_moov(path)
    with reading(path, "an MP4 video"):
        track = next((track for track in _tracks(moov) if _handler(track) == b"vide"), b"")
        picture = _entry_boxes(track, PICTURE_BOXES)
        uuids = (payload for kind, payload in children(track) if kind == b"uuid" and payload.startswith(V1_UUID))
        xml = next(uuids, b"").removeprefix(V1_UUID)
        found = dict(picture)
        if not found.keys() & {b"st3d", b"sv3d"} and not xml:
            return None
        stereo = int.from_bytes(found[b"st3d"][4:5]) if b"st3d" in found else _v1_stereo_mode(xml)
        if b"sv3d" in found:
            is_whole = find(found[b"sv3d"], b"proj", b"equi") == VERSION + bytes(16)
        else:
            is_whole = not re.search(rb"CroppedArea(Left|Top)Pixels>\s*[1-9]", xml)
    if not is_whole or stereo > LEFT_RIGHT:
        return Marks(picture, b"" if b"sv3d" in found else xml)
    plain = equirectangular(stereo)
    # Where the versions disagree, version 2 counts.
    xml = xml if xml and _v1_stereo_mode(xml) == stereo else plain.xml
    return Marks(tuple((dict(plain.picture) | found).items()), xml)


def read_sound_marks(path: Path) -> dict[int, Boxes]:
    """The spatial audio boxes of each of the MP4's sound tracks, by the track's ID."""
    moov = read_moov(path)
    with reading(path, "an MP4 video"):
        sounds = [track for track in _tracks(moov) if _handler(track) == b"soun"]
        return {_track_id(track): _entry_boxes(track, SOUND_BOXES) for track in sounds}


def _v1_stereo_mode(xml: bytes) -> int:
    modes = V1_STEREO_MODES.items()
    return next((mode for mode, name in modes if re.search(rb"StereoMode>\s*" + name, xml, re.IGNORECASE)), MONO)


def _tracks(moov: bytes) -> list[bytes]:
    return [payload for kind, payload in children(moov) if kind == b"trak"]


def _handler(track: bytes) -> bytes:
    return find(track, b"mdia", b"hdlr")[8:12]


def _track_id(track: bytes) -> int:
    header = find(track, b"tkhd")
    return int.from_bytes(header[20:24] if header[:1] == b"\1" else header[12:16])


def _split_entry(handler: bytes, entry: bytes) -> tuple[bytes, list[Child]]:
    """A sample entry's own fields, and its child boxes."""
    length = VISUAL_FIELDS if handler == b"vide" else SOUND_FIELDS.get(int.from_bytes(entry[8:10]))
    if length is None or len(entry) < length:
        raise ValueError("the description of a track is damaged")
    return entry[:length], children(entry[length:])


def _entry_boxes(track: bytes, kinds: tuple[bytes, ...]) -> Boxes:
    """The boxes of these `kinds` in the track's first sample entry."""
    for _, entry in children(find(track, *SAMPLE_TABLE, b"stsd")[8:])[:1]:
        # Some cameras pad their entries with what is not boxes, which matters only if there are marks to find.
        if any(kind in entry for kind in kinds):
            return tuple(child for child in _split_entry(_handler(track), entry)[1] if child[0] in kinds)
    return ()


def _tag_moov(marks: Marks, moov: bytes) -> bytes:
    if b"vide" not in map(_handler, _tracks(moov)):
        raise ValueError("it has no video track")
    sounds = iter(marks.sounds)

    def tag_track(track: bytes) -> bytes:
        if _handler(track) == b"soun" and (boxes := next(sounds, ())):
            return _with_entry_boxes(track, SOUND_BOXES, boxes)
        if _handler(track) != b"vide":
            return track
        parts = children(_with_entry_boxes(track, PICTURE_BOXES, marks.picture))
        kept = [(kind, payload) for kind, payload in parts if not (kind == b"uuid" and payload.startswith(V1_UUID))]
        return joined([*kept, (b"uuid", V1_UUID + marks.xml)] if marks.xml else kept)

    return joined([*(part for part in children(edit(moov, (b"trak",), tag_track)) if part != SIGNATURE), SIGNATURE])


def _with_entry_boxes(track: bytes, kinds: tuple[bytes, ...], boxes: Boxes) -> bytes:
    """`track` with `boxes` in place of those of `kinds`, in each of its sample entries."""

    def change(description: bytes) -> bytes:
        entries = []
        for codec, entry in children(description[8:]):
            fields, parts = _split_entry(_handler(track), entry)
            kept = [part for part in parts if part[0] not in kinds]
            entries.append(
                (codec, fields + joined(sorted([*kept, *boxes], key=lambda part: part[0] in OPTIONAL_BOXES)))
            )
        return description[:8] + joined(entries)

    return edit(track, (*SAMPLE_TABLE, b"stsd"), change)
