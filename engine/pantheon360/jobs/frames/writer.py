"""Rendered frames to their files, written on other threads while the next ones are rendered."""

import os
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from pantheon360 import sphere
from pantheon360.events import Reporter
from pantheon360.media import images
from pantheon360.media.camera import Camera
from pantheon360.media.frame_folder import FrameFolder
from pantheon360.media.video.resumable import ResumableVideo
from pantheon360.media.video.write import VideoWriter
from pantheon360.render.frame import Frame

STAGE = "Rendering"
WAITING_BYTES = 1 << 29  # for frames that are rendered but not yet written
BYTES_PER_PIXEL = 8  # colour, mask and distance


def unseen_share(frame: Frame, camera: Camera | None = None) -> float:
    """The share that no photo saw: of a flat picture, or else of the area on the sphere."""
    height, width = frame.seen.shape
    eyes = 2 if camera and camera.view == "stereo" else 1
    weights = None if camera and camera.flat else np.tile(sphere.solid_angles(2 * height // eyes)[:, 0], eyes)
    # Row by row, since counting along an axis is many times slower.
    seen = np.average([np.count_nonzero(row) for row in frame.seen], weights=weights) / width
    return round(max(0.0, 1 - float(seen)), 4)


def stream_frames(
    frames: Iterable[Frame],
    count: int,
    camera: Camera | int,
    folder: FrameFolder | None,
    video: VideoWriter | ResumableVideo | None,
    report: Reporter,
) -> list[float]:
    """Write `frames`, which follow those that were finished before. Returns the unseen share of all `count`."""
    camera = Camera.of(camera)
    kept = video if isinstance(video, ResumableVideo) else folder
    unseen = list(kept.take.unseen) if kept else []
    if folder and video and unseen:
        for index in report.track("Encoding earlier frames", range(len(unseen))):
            video.write(images.read_colour(folder.picture(index))[0])
    most_waiting = int(
        np.clip(WAITING_BYTES // (BYTES_PER_PIXEL * camera.width * camera.height), 1, os.cpu_count() or 1)
    )
    waiting: deque[tuple[Future[float], Future[None] | None]] = deque()

    def save(index: int, frame: Frame) -> float:
        if folder:
            folder.write(index, frame.colour, frame.seen, frame.distance)
        return unseen_share(frame, camera)

    def finish_oldest() -> None:
        saved, encoded = waiting.popleft()
        unseen.append(saved.result())
        if encoded:
            encoded.result()
        if kept:
            kept.record(unseen)
        if folder:
            report.preview(folder.picture(len(unseen) - 1))
        report.progress(STAGE, len(unseen), count)

    report.progress(STAGE, len(unseen), count)
    with ThreadPoolExecutor(most_waiting) as savers, ThreadPoolExecutor(1) as encoder:
        for index, frame in enumerate(frames, len(unseen)):
            encoded = encoder.submit(video.write, frame.colour) if video else None
            waiting.append((savers.submit(save, index, frame), encoded))
            while waiting and (len(waiting) > most_waiting or all(job.done() for job in waiting[0] if job)):
                finish_oldest()
        while waiting:
            finish_oldest()
    return unseen
