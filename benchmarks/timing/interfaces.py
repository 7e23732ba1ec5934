"""Each feature from the command line, Python and Blender, on two sizes of input that no default was tuned on."""

from dataclasses import dataclass

from timing.bench import Bench, Cost, photos_of

CLIP_FPS = 25
SEED = 360  # of a room that no test uses


@dataclass(frozen=True)
class Size:
    photos: int
    width: int  # of the photos
    frames: int
    clip_width: int
    sampled: int  # frames of the clip that make a training pair
    points: int


SIZES = Size(2, 448, 25, 352, 3, 100_000), Size(3, 704, 100, 576, 4, 3_000_000)


def _sizes(bench: Bench) -> tuple[Size, ...]:
    return SIZES[: bench.size(2, 1)]


def video(bench: Bench) -> None:
    for size in _sizes(bench):
        photos = photos_of(bench.input("inputs.room", size.photos, size.width, SEED))
        work = f"`video`, {size.photos} unposed photos to {size.frames} frames, {size.width} wide"
        command = bench.engine("video", *photos, "--frames", size.frames, "-o", bench.new("tour.mp4"))
        _print(bench, work, command, bench.work("engine.video", photos, size.frames, bench.new("tour.mp4")))


def stabilize(bench: Bench) -> None:
    for size in _sizes(bench):
        clip = bench.input("inputs.clip", size.frames, size.clip_width, SEED)
        command = bench.engine("stabilize", clip, "-o", bench.new("steady.mp4"))
        call = bench.work("engine.stabilize", clip, bench.new("steady.mp4"))
        _print(bench, f"`stabilize`, {size.frames} frames, {size.clip_width} wide", command, call)


def dataset(bench: Bench) -> None:
    for size in _sizes(bench):
        clip, width = bench.input("inputs.clip", size.frames, size.clip_width, SEED), size.clip_width // 32 * 16
        options = {"width": width, "frames": size.sampled, "fps": size.sampled * CLIP_FPS // size.frames}
        flags = [f"--{name}={value}" for name, value in options.items()]
        command = bench.engine("dataset", clip, *flags, "-o", bench.new("pairs"))
        call = bench.work("engine.dataset", clip, options, bench.new("pairs"))
        _print(bench, f"`dataset`, a clip of {options['frames']} frames, {width} wide", command, call)
    scene = bench.engine("dataset", "--scenes=1", "--width=128", "--frames=5", "-o", bench.new("pairs"))
    bench.row("`dataset`, a generated scene of 5 frames, 128 wide: command line", scene)


def ply(bench: Bench) -> None:
    for size in _sizes(bench):
        cloud = bench.input("inputs.cloud", size.points)
        command = bench.engine("reconstruct", cloud, "-o", bench.new("cache"))
        call = bench.work("engine.reconstruct", cloud, bench.new("cache"))
        _print(bench, f"PLY import, {size.points / 1e6:g} M points", command, call)


def operators(bench: Bench) -> None:
    """All but those that install or download. Memory is that of the whole Blender process."""
    columns = []
    for size in _sizes(bench):
        scene = bench.input("inputs.room", size.photos, bench.size(2, 1) * size.width, SEED)
        cloud = bench.input("inputs.cloud", size.points)
        clip = bench.input("inputs.clip", SIZES[0].frames, size.clip_width, SEED)
        session = bench.work("blender.operators", bench.new("blender"), scene, cloud, clip, size.frames, size.width)
        columns.append(session)
        bench.log(f"Blender with {size}, and photos twice as wide with poses and depth")
    small, large = columns[0], columns[-1]
    bench.growth("Blender with the larger inputs; with the small: all operators", large, small)
    for name in small.result:
        bench.growth(name, Cost(large.result[name]), Cost(small.result[name]))


def _print(bench: Bench, work: str, command: Cost, call: Cost) -> None:
    """Python's time is that of the call, with the modules that it loads on first use."""
    bench.row(f"{work}: command line", command)
    bench.row(f"{work}: Python", call)


ROWS = [video, stabilize, dataset, ply, operators]
