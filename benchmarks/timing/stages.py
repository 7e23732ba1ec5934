"""The weight-free stages, each beside its peer."""

from statistics import median

from timing.bench import ENGINE, Bench, Cost, photos_of


def scaffold(bench: Bench) -> None:
    """Nothing is written on either side. The peers draw the points of our first row; the second has about as many."""
    count, width = bench.size((1_600_000, 1024), (100_000, 256))
    reduced, path = bench.input("inputs.reduced", bench.scene, width), bench.path(bench.scene, 100)
    points = bench.cache(bench.input("inputs.some_points", bench.scene, count))
    scatter = bench.work("peers.scatter_reduce", points, bench.path(bench.scene, 9), width)
    cycles = bench.work("blender.cycles_frame", bench.new("blender"), points, bench.path(bench.scene, 5), width)
    for name, cache in ((f"{count / 1e6:g} M points", points), ("photos as wide as the frame", bench.cache(reduced))):
        ours = bench.work("engine.scaffold_frame", cache, path, width)
        bench.row(f"A scaffold frame from {name}, {width} wide; `torch.scatter_reduce`", ours, scatter, "10x")
        bench.row("The same; Cycles with persistent data", ours, cycles, "40x")
    bench.row(
        "The same from the whole photos", bench.work("engine.scaffold_frame", bench.cache(bench.scene), path, width)
    )


def frames(bench: Bench) -> None:
    """The peer is slow, so its time for many frames is its time for one, plus that for each further one of a few."""
    scene, (count, few, width) = bench.scene, bench.size((100, 9, 2048), (20, 3, 512))
    first, ours = (bench.frames(bench.cache(scene), bench.path(scene, each), width) for each in (1, count))
    further = whole = None
    if bench.peer:
        theirs = bench.new("cache")
        bench.run(bench.peer, "reconstruct", scene, "-o", theirs)
        start, some = (bench.frames(theirs, bench.path(scene, each), width, bench.peer) for each in (1, few))
        further = some.beyond(start, few - 1)
        whole = some.of(start.amount + (count - 1) * further.amount)
    bench.row(f"{count} final frames, {width} wide, as PNGs, start-up included", ours, whole, "8x")
    bench.row("Each after the first", ours.beyond(first, count - 1), further, "8x")


def pixels(bench: Bench) -> None:
    """Photos are enlarged to the frames' width and given grain, so that they neither cache nor compress unduly well."""
    usual = None
    for width, count in bench.size([(2048, 49), (4096, 17), (8192, 7)], [(512, 33), (1024, 9)]):
        cache = bench.cache(bench.input("inputs.enlarged", bench.scene, width))
        first, many = (bench.frames(cache, bench.path(bench.scene, each), width) for each in (1, count))
        cost = many.beyond(first, (count - 1) * width**2 / 2e6)
        work = f"A megapixel of final frames, photos and PNGs {width} wide"
        if usual:
            bench.growth(work, cost, usual, "at most 1")
        else:
            bench.row(work, usual := cost)


def cache(bench: Bench) -> None:
    """Up to a first frame, since a peer may leave depth until then."""
    photos, costs = photos_of(bench.scene), []
    for program in filter(None, (ENGINE, bench.peer)):
        folder = bench.new("cache")
        solving = bench.run(program, "reconstruct", *photos, "-o", folder, *["--json"] * (program is ENGINE))
        if program is ENGINE:
            bench.profile("Three photos", solving)
        first = bench.work("inputs.path", bench.new(""), folder / "transforms.json", 1)
        costs.append(solving.then(bench.frames(folder, first.result, bench.size(2048, 512), program)))
    bench.row(f"{len(photos)} unposed photos to a cache and a first frame", *costs, target="5x")


def crops(bench: Bench) -> None:
    """Both sides work out their maps in every call: py360convert keeps only its last eight, and we keep none."""
    photo = photos_of(bench.scene)[0]
    for mode in ("bilinear", "bicubic"):
        ours, peer = (bench.work(name, photo, mode) for name in ("engine.crops", "peers.crops"))
        bench.row(f"16 crops of 504 pixels, {mode}; py360convert", ours, peer, "4x")


def start(bench: Bench) -> None:
    runs = [bench.engine("--help") for _ in range(7)]
    bench.row("`--help`", Cost(median(run.amount for run in runs), runs[0].peak), target="under 0.3 s")


def preview(bench: Bench) -> None:
    for cold, which in ((True, "the first"), (False, "each further one")):
        cost = bench.work("blender.preview_frame", bench.new("blender"), bench.cache(bench.scene), cold)
        bench.row(f"Preview Frame in Blender, at the photos' width: {which}", cost, target="under 2 s")


ROWS = [scaffold, frames, pixels, crops, start, preview]
