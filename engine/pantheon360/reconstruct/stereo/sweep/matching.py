"""The windows of a photo's segments, ready to be matched on every plane."""

import numpy as np
from scipy import ndimage

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats, Ints
from pantheon360.reconstruct.stereo.cost import SAMPLES, spiral
from pantheon360.reconstruct.stereo.cube import COLOUR
from pantheon360.reconstruct.stereo.patchmatch import Rig
from pantheon360.reconstruct.stereo.sweep.volume import BINS, Volume
from pantheon360.reconstruct.stereo.window_features import FEATURES, INSIDE, describe_rows

RING = 8.0  # pixels
LEVELS = 16  # of each channel, in a histogram of colours


class Matcher:
    def __init__(self, volume: Volume, photo: Bytes, rig: Rig, height: float) -> None:
        """`height` is the camera's, in metres."""
        self.volume, self.rig, self.height = volume, rig, height
        rays = volume.segments.centres
        east = sphere.normalized(np.cross(rays, [0, 1, 1e-4]))
        self.frames = np.stack([rays, east, np.cross(east, rays)], 1).astype(np.float32)
        inside = self.frames @ volume.sample_rays.transpose(0, 2, 1)
        ring = spiral(SAMPLES - INSIDE + 6, RING * 2 * np.pi / photo.shape[1], 0.5)[:, 6:]
        offsets = [inside[:, 1:] / inside[:, :1], np.broadcast_to(ring, (len(rays), *ring.shape))]
        self.offsets = np.concatenate(offsets, -1).reshape(len(rays), -1)
        colours = volume.segments.means(photo)
        self.rarities = np.column_stack([_rarity(colours, rig.backend.get(each[COLOUR])) for each in rig.sources])

    def features(self, segments: Ints) -> Floats:
        """[K, C, FEATURES] by each source, for `Volume.cells` of `segments`."""
        cells = self.volume.cells(segments)
        inverses = np.exp(-self.volume.log_distances.ravel()[cells]) / self.volume.facing.ravel()[cells // BINS]
        counts = self.volume.possible[segments].sum(-1)
        return self._describe(segments, self.volume.normals[segments], counts, inverses / self.height)

    def features_on(self, planes: Floats) -> Floats:
        """[K, S, FEATURES] for one plane [S, 3] of each segment."""
        normals, counts = np.repeat(sphere.normalized(planes)[:, None], 3, 1), np.tile([1, 0, 0], len(planes))
        return self._describe(np.arange(len(planes)), normals, counts, np.linalg.norm(planes, axis=1))

    def _describe(self, segments: Ints, normals: Floats, counts: Ints, inverses: Floats) -> Floats:
        backend, starts = self.rig.backend, np.append(0, np.cumsum(counts))
        windows = (each[segments] for each in (self.frames, self.offsets, self.rarities))
        features = backend.empty((len(self.rig.sources), int(starts[-1]), FEATURES), np.float32)
        work = (*windows, normals, starts, inverses.astype(np.float32))
        backend.run(describe_rows, 3 * len(segments), work, self.rig.views, features, pieces=1)
        return backend.get(features)


def _rarity(colours: Floats, packed: Ints) -> Floats:
    """From 0 to 1 [S]: how seldom `colours` [S, 3] would match the `packed` colours of a cube by chance."""
    cells = np.ascontiguousarray(packed[:, ::3, ::3]).view(np.uint8).reshape(-1, 4)[:, :3] // (256 // LEVELS)
    counts = np.bincount(np.ravel_multi_index(tuple(cells.T), (LEVELS,) * 3), minlength=LEVELS**3) / len(cells)
    shares = ndimage.map_coordinates(
        counts.reshape((LEVELS,) * 3), colours.T * LEVELS / 256 - 0.5, order=1, mode="nearest"
    )
    return (np.log(shares + 1e-4) / np.log(1e-4)).astype(np.float32)
