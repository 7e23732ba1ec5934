"""The `reproject` generator: finished frames whose colour comes from the photos."""

from functools import partial

from pantheon360.arrays import Floats
from pantheon360.media.camera import Camera
from pantheon360.render.fill import cell_size, fill_image
from pantheon360.render.frame import Frame
from pantheon360.render.renderer import Renderer


class Reprojector(Renderer):
    needs_backdrops = True

    def _draw(self, pose: Floats, camera: Camera) -> Frame:
        photos, backend = self.warper.photos, self.warper.backend
        drawing, seen, placed = self.warper.draw_held(pose, camera)
        paint_hidden = partial(photos.paint_hidden, placed, camera) if photos and placed else None
        maps = drawing.colour, drawing.coverage, drawing.inverse
        smooth = fill_image(*maps, paint_hidden, backend, not camera.flat, cell_size(camera))
        if photos and placed:
            photos.paint_planes(placed, camera, drawing, smooth)
            drawing = photos.softened(placed, camera, drawing)
        return drawing.as_frame(seen, backend, camera)
