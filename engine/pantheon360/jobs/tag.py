"""A video made elsewhere to an MP4 that players show as 360°."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import av
from av.container import OutputContainer
from av.stream import Stream

from pantheon360.choices import ViewKind
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.media.fields import checked
from pantheon360.media.projection import same_shape, shows_side_by_side_stereo, shows_top_bottom_stereo
from pantheon360.media.video.orientation import read_orientation
from pantheon360.media.video.read import check_video, opened, packets_of, picture_of, sound_marks_of, sounds_of
from pantheon360.media.video.spherical_tags import VIEW_MARKS, Marks, read_picture_marks
from pantheon360.media.video.write import writing_mp4


def tag(
    source: Path | str,
    output: Path | str,
    *,
    view: ViewKind | None = None,
    overwrite: bool = False,
    report: Reporter = SILENT,
) -> None:
    """Copy the video `source` into an MP4 with 360° metadata. Picture and sound are not encoded again.

    Marks that it already has are kept, unless `view` says what it shows.
    """
    source, output, view = Path(source), Path(output), checked("view", view, ViewKind | None)
    if source.suffix.lower() in (".mkv", ".webm"):
        raise UserError(f"{source}: only MP4, M4V and MOV files can be tagged. Export it as an MP4.")
    check_video(source)
    if view:
        marks = VIEW_MARKS[view]
    elif own := read_picture_marks(source):
        report.note(f"{source.name} is marked already; keeping its projection and stereo mode. --view replaces them.")
        marks = own
    else:
        marks = _marks_by_looks(source, report)
    with opened(source) as original:
        sounds = sounds_of(source, original)
        marks, kept = replace(marks, sounds=sound_marks_of(source, sounds)), {track.index for track in sounds}
    # Copying only the packets turns fragmented and QuickTime files into ordinary MP4s, and leaves GPS tags behind.
    try:
        with writing_mp4(output, overwrite, marks) as copy, closing(_packets(source, kept, copy)) as packets:
            for packet in packets:
                copy.mux(packet)
    except av.error.ArgumentError:  # some tracks are refused only when the index is written
        raise UserError(f"{source}: its timing or its tracks do not fit an MP4. Export it with AAC sound.") from None


def _marks_by_looks(source: Path, report: Reporter) -> Marks:
    with opened(source) as original:
        stream = picture_of(source, original)
        if stream.duration:
            original.seek(stream.duration // 2, stream=stream)  # the first frame is often black
        frame = next(original.decode(stream))
        picture = read_orientation(frame).turn_picture(frame.to_ndarray(format="rgb24"))
    height, width = picture.shape[:2]
    if same_shape(width / height, 1) and shows_top_bottom_stereo(picture):
        report.note(f"{source.name}: taken as top-bottom stereo.")
        return VIEW_MARKS["stereo"]
    if same_shape(width / height, 2) and shows_side_by_side_stereo(picture):
        report.note(f"{source.name}: taken as VR180, since it shows two eyes side by side.")
        return VIEW_MARKS["vr180"]
    if not same_shape(width / height, 2):
        report.warning(f"{source.name} is {width}x{height}, not 2:1; players will stretch it all round.")
    return VIEW_MARKS["sphere"]


def _packets(source: Path, sounds: set[int], copy: OutputContainer) -> Generator[av.Packet, None, None]:
    """The picture of `source` and the streams numbered `sounds`, for streams that are added to `copy`."""
    with opened(source) as original:
        tracks: list[Stream] = [picture_of(source, original), *(original.streams[index] for index in sorted(sounds))]
        try:
            streams = {track: copy.add_stream_from_template(track) for track in tracks}
        except ValueError as error:
            raise UserError(f"{source}: cannot be copied ({error}). Export it as H.264 or H.265 with AAC.") from None
        for packet in packets_of(original, *tracks):
            if packet.size:  # each stream ends with an empty one
                packet.stream = streams[packet.stream]
                yield packet
