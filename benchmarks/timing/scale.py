"""Ten times the usual size, beside the usual size. Frames are narrow where their width is not what grows."""

from timing.bench import Bench, Cost, photos_of


def photos(bench: Bench) -> None:
    """The same number of frames passes every photo, so reading the photos is part of a frame's time."""
    counts, (frames, width) = bench.size((3, 10, 30), (3, 6)), bench.size((350, 1024), (30, 256))

    def each_frame(count: int) -> Cost:
        scene = bench.input("inputs.room", count, width)
        first, many = (bench.frames(bench.cache(scene), bench.path(scene, each), width) for each in (1, frames))
        return many.beyond(first, frames - 1)

    # The best of rounds taken in turn, since the differences are within what a busy neighbour causes.
    rounds = [[each_frame(count) for count in counts] for _ in range(bench.size(3, 1))]
    *fewer, most = (min(costs, key=lambda cost: cost.amount) for costs in zip(*rounds, strict=True))
    for count, cost in zip(counts, fewer, strict=False):
        work = f"Each of {frames} frames, {width} wide, among {counts[-1]} photos; among {count}"
        bench.growth(work, most, cost, "flat")


def reconstruction(bench: Bench) -> None:
    counts, width, costs = bench.size((30, 3), (4, 3)), 512, []
    for count in counts:
        cache, files = bench.new("cache"), photos_of(bench.input("inputs.room", count, width))
        costs.append(bench.engine("reconstruct", *files, "--reconstructor", "stereo", "-o", cache))
        if (placed := len(photos_of(cache / "transforms.json"))) < count:
            bench.log(f"only {placed} of {count} photos were placed")
    work = f"{counts[0]} unposed photos, {width} wide, to a cache; {counts[1]} photos"
    bench.growth(work, *costs, target=f"about {counts[0] / counts[1]:.2g}")


def length(bench: Bench) -> None:
    counts, width, scene = bench.size((2500, 250), (300, 30)), 256, bench.input("inputs.room", 3, 512)

    def take(count: int) -> Cost:
        outputs = "-o", bench.new("frames"), "--mp4", bench.new("take.mp4"), "--generator", "reproject"
        return bench.engine(
            "generate", bench.cache(scene), "--path", bench.path(scene, count), "--width", width, *outputs
        )

    first = take(1)
    costs = [take(count).beyond(first, count - 1) for count in counts]
    work = f"Each of {counts[0]:,} frames, {width} wide, as PNGs and MP4; of {counts[1]}"
    bench.growth(work, *costs, target="flat memory")


def points(bench: Bench) -> None:
    counts, width = bench.size((20_000_000, 2_000_000), (500_000, 50_000)), bench.size(1024, 256)
    path, imports, frames = bench.path(bench.input("inputs.room", 3, 512), 9), [], []
    for count in counts:
        cache = bench.new("cache")
        imports.append(bench.engine("reconstruct", bench.input("inputs.cloud", count), "--ply-up", "z", "-o", cache))
        frames.append(bench.work("engine.scaffold_frame", cache, path, width))
    sizes = f"{counts[0] / 1e6:g} M points; {counts[1] / 1e6:g} M"
    bench.growth(f"A PLY without radii to a cache, {sizes}", *imports, target="about 10")
    bench.growth(f"A scaffold frame, {width} wide, from {sizes}", *frames, target="at most 10")


def resolution(bench: Bench) -> None:
    """With poses and depth given, so that this is the part of the work that grows with the photos' width."""
    widths, narrow, builds, takes = bench.size((12288, 4096), (2048, 512)), bench.size(2048, 256), [], []
    for width in widths:
        cache = bench.new("cache")
        builds.append(bench.engine("reconstruct", bench.input("inputs.enlarged", bench.scene, width), "-o", cache))
        takes.append(bench.frames(cache, bench.path(bench.scene, 10), narrow))
    sizes, times = f"{widths[0]} wide; {widths[1]}", f"at most {(widths[0] / widths[1]) ** 2:.2g}"
    bench.growth(f"Three photos with poses and depth to a cache, {sizes}", *builds, target=times)
    bench.growth(f"Ten frames, {narrow} wide, from photos {sizes}", *takes, target=times)


ROWS = [photos, reconstruction, length, points, resolution]
