"""From the frames that a model painted to all of a path's frames, for any camera and with the photos' detail."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from pantheon360 import sphere
from pantheon360.arrays import Bytes, Floats
from pantheon360.cache.model import View
from pantheon360.diffusion.colour import with_detail
from pantheon360.diffusion.every_frame import Shot
from pantheon360.diffusion.scaffolds import Objects
from pantheon360.media.camera import Camera
from pantheon360.render.cutting import cut_picture
from pantheon360.render.fill import fill_image
from pantheon360.render.frame import Frame
from pantheon360.render.warp import ViewWarper


@dataclass
class _Key:
    shot: Shot
    frame: int
    picture: Bytes  # [H, W, 3] as the model painted it

    @cached_property
    def views(self) -> tuple[View, View]:
        """The model's picture, and what the photos show there, on the same geometry."""
        reference, pose = self.shot.reference(self.frame), self.shot.poses[self.frame]
        painted = replace(reference, photo=self.picture)
        view = View(f"frame {self.frame}", pose, self.picture.shape[1], lambda: painted, invented=True)
        return view, replace(view, read=lambda: reference)


class Finisher:
    def __init__(self, shot: Shot, painted: Iterator[tuple[int, Bytes]]) -> None:
        """`painted` is what `paint_path` yields."""
        self.shot, self.keys = shot, (_Key(shot, *each) for each in painted)
        self.around: list[_Key] = []  # the last two that were taken

    def finish(self, frame: Frame, number: int, camera: Camera) -> Frame:
        """The reprojected `frame` of a mono `camera`, as the model has it. `number` rises from call to call.

        A frame that the model did not paint is reprojected from the two around it that it did.
        """
        while not self.around or self.around[-1].frame < number:
            self.around = [*self.around[-1:], next(self.keys)]
        keys = self.around[-1:] if self.around[-1].frame == number else self.around
        if objects := self.shot.objects(number):
            frame = _with_objects(frame, objects, camera)
        sides = zip(*(key.views for key in keys), strict=True)
        painted, coarse = (_reprojected(views, self.shot.poses[number], camera) for views in sides)
        enlargement = camera.sphere_width / self.shot.settings.width
        return replace(frame, colour=with_detail(painted, coarse, frame.colour, enlargement))


def _reprojected(views: Sequence[View], pose: Floats, camera: Camera) -> Bytes:
    drawing = ViewWarper(views, camera).draw(pose)
    fill_image(drawing.colour, drawing.coverage, drawing.inverse, wraps=not camera.flat)
    return drawing.colour


def _with_objects(frame: Frame, objects: Objects, camera: Camera) -> Frame:
    distance = sphere.sample(objects.distance, camera.rays(), cv2.INTER_NEAREST)
    shown = distance > 0
    colour = np.where(shown[..., None], cut_picture(objects.colour, camera), frame.colour)
    return Frame(colour, frame.seen | shown, np.where(shown, distance, frame.distance))
