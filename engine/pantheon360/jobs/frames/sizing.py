"""From the sizes that the user gave, or left out, to a camera."""

from pantheon360 import limits
from pantheon360.choices import DEFAULT_FLAT_WIDTH, DRAFT_WIDTH_LIMIT, FOV_RANGE, ViewKind
from pantheon360.errors import UserError
from pantheon360.events import Reporter
from pantheon360.media.camera import ASPECTS, Camera
from pantheon360.media.video.write import encodable

SMALLEST = {"width": 32, "height": 16}  # pixels
MOST_ASPECT = 32  # encoders refuse a long thin strip
SHAPES = {"sphere": "twice as wide as high", "vr180": "twice as wide as high", "stereo": "as wide as high"}


def check_size(view: ViewKind, width: int | None, height: int | None, fov: float | None) -> None:
    for name, size in (("width", width), ("height", height)):
        if size is not None and not SMALLEST[name] <= size <= limits.FRAME_WIDTH:
            raise UserError(f"--{name} is {size}; it must lie between {SMALLEST[name]} and {limits.FRAME_WIDTH}.")
    if height and not width and not SMALLEST["width"] <= round(height * ASPECTS[view]) <= limits.FRAME_WIDTH:
        bounds = f"{SMALLEST['width']} and {limits.FRAME_WIDTH}"
        raise UserError(f"--height is {height}, but the width that goes with it must lie between {bounds}.")
    if view != "flat" and width and height and abs(width / ASPECTS[view] - height) >= 1:
        raise UserError(
            f"A {view} frame is {SHAPES[view]}, so it cannot be {width}x{height}. "
            "Leave out --height, or pass --view flat for an ordinary video."
        )
    if width and height and max(width, height) > MOST_ASPECT * min(width, height):
        raise UserError(f"A frame of {width}x{height} is too narrow. Keep its sides within {MOST_ASPECT}:1.")
    if fov is not None and view != "flat":
        raise UserError(f"A {view} frame has no field of view to set. Pass --view flat with --fov.")
    if fov is not None:
        check_fov("--fov", fov)


def check_fov(source: str, fov: float) -> None:
    if not FOV_RANGE[0] <= fov <= FOV_RANGE[1]:
        raise UserError(f"{source} is {fov:g}; it must lie between {FOV_RANGE[0]:g} and {FOV_RANGE[1]:g} degrees.")


def wanted_camera(view: ViewKind, width: int | None, height: int | None, fov: float | None, natural: int) -> Camera:
    """`natural` is the width of a sphere whose size is not given."""
    width = width or (round(height * ASPECTS[view]) if height else DEFAULT_FLAT_WIDTH if view == "flat" else natural)
    return Camera(view, width, height or round(width / ASPECTS[view]), fov)


def fitted(wanted: Camera, draft: bool, for_video: bool, stated: bool, report: Reporter) -> Camera:
    """`wanted` at a size that can be made. A change is noted if the size was `stated`."""
    if draft and max(wanted.shape) > DRAFT_WIDTH_LIMIT:
        height, width = (max(2, round(side * DRAFT_WIDTH_LIMIT / max(wanted.shape))) for side in wanted.shape)
        camera = encodable(Camera(wanted.view, width, height, wanted.fov))
        report.note(f"This is a draft, {camera.width} pixels wide instead of {wanted.width}.")
        return camera
    camera = wanted if wanted.flat and not for_video else encodable(wanted)
    if stated and camera != wanted:
        if wanted.flat:
            sizes = f"{camera.width}x{camera.height} instead of {wanted.width}x{wanted.height}"
            report.note(f"Using {sizes}: a video needs even sides.")
        else:
            report.note(
                f"Using a width of {camera.width} instead of {wanted.width}: a 360° video needs a multiple of 4."
            )
    return camera
