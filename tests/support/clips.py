"""Small videos, written the way cameras and editors write them."""

from fractions import Fraction
from functools import cache

import av
import numpy as np

import synthetic

WIDTH = 384
MILLISECONDS = Fraction(1, 1000)


def shaky_walk(count, step=0.04, wobble=0.025, seed=0):
    """Poses [count, 4, 4] along +X through the synthetic room, with hand shake in metres and about as many radians."""
    noise = np.random.default_rng(seed).uniform(-1, 1, (count, 5))
    return np.array(
        [
            synthetic.pose_at(*(wobble * shake[:3] + [step * number - 1, 0, 1.5]), *(0.04 * shake[3:]))
            for number, shake in enumerate(noise)
        ]
    )


@cache
def walk():
    """The poses and pictures of one shaky walk."""
    poses = shaky_walk(30)
    return poses, [synthetic.render(pose, WIDTH).photo for pose in poses]


def write_clip(path, pictures, *, times=None, sound=None, codec="libx264", pix_fmt="yuv420p", options=None, **tags):
    """`times` are in milliseconds, `sound` names a codec, and `tags` are the stream's colour settings."""
    times = [40 * number for number in range(len(pictures))] if times is None else times
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 25, {"crf": "10", "preset": "veryfast", "g": "12"})
        stream.height, stream.width = pictures[0].shape[:2]
        stream.pix_fmt, stream.codec_context.time_base = pix_fmt, MILLISECONDS
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        if sound:
            track = container.add_stream(sound, 44100, layout="mono")
            tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(round(44.1 * (times[-1] + 40))) / 44100)
            samples = av.AudioFrame.from_ndarray(tone.astype(np.float32)[None], "flt", "mono")
            samples.sample_rate, samples.pts = 44100, 0
            container.mux([*track.encode(samples), *track.encode()])
        for picture, time in zip(pictures, times, strict=True):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24" if picture.dtype == np.uint8 else "rgb48le")
            frame = frame.reformat(
                format=pix_fmt, dst_colorspace=tags.get("colorspace"), dst_color_range=tags.get("color_range")
            )
            frame.pts, frame.time_base = time, MILLISECONDS
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read_clip(path):
    """Each frame's time in seconds, and its picture."""
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    return [frame.time for frame in frames], [frame.to_ndarray(format="rgb24") for frame in frames]
