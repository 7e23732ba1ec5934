"""The speed targets, beside release 0.3.0, on a generated home."""

import json
from pathlib import Path

from timing import stages
from timing.bench import ENGINE, Bench, Cost, Failed, photos_of

PHOTOS, CHANGED = 12, 5  # the sixth photo is the one that is added, moved or masked
STRETCH = 0.4, 0.6  # of the way between the first two photos, which 40 frames cover at about a walk


def _home(bench: Bench) -> Path:
    """Ray-traced at half the width, then enlarged and given grain, since tracing takes far longer than the rest."""
    width = bench.size(4096, 1024)
    return bench.input("inputs.enlarged", bench.input("inputs.home", bench.size(PHOTOS, 7), width // 2), width)


def _many(bench: Bench) -> Path:
    return bench.input("inputs.home", bench.size(100, 20), bench.size(1024, 512))


def _build(bench: Bench) -> tuple[Path, Cost, float]:
    """The home's cache, its cost without the first look, and the seconds after which that look was ready."""
    folder = bench.inputs / f"built{'-small' * bench.small}"
    if folder not in bench.caches and not (bench.reuse and (folder / "cost.json").exists()):
        look = bench.new("look")
        arguments = "--reconstructor", "stereo", "--first-look", look, "-o", folder / "cache", "--overwrite", "--json"
        folder.mkdir(exist_ok=True)
        cost = bench.engine("reconstruct", *photos_of(_home(bench)), *arguments)
        sketching = sum(stage.seconds for stage in cost.stages if stage.name == "Sketching a first look")
        (folder / "cost.json").write_text(json.dumps([cost.amount - sketching, cost.peak, cost.first_preview]))
        bench.profile("The build", cost)
        bench.caches[folder] = folder
    seconds, peak, first_look = json.loads((folder / "cost.json").read_text())
    return folder / "cache", Cost(seconds, peak), first_look


def prepare(bench: Bench) -> None:
    """Inputs and kernels, which a timed run then finds ready."""
    _home(bench), bench.input("inputs.reduced", bench.scene, bench.size(1024, 256))
    bench.run(ENGINE, "compile", may_compile=True)
    photos = photos_of(bench.input("inputs.room", 2, 512))
    bench.run(bench.previous, "video", *photos, "--frames", 2, "-o", bench.new("warm.mp4"), may_compile=True)


def tour(bench: Bench) -> None:
    (ours, cost, _), theirs, photos = _build(bench), bench.new("cache"), photos_of(_home(bench))
    peer = bench.run(bench.previous, "reconstruct", *photos, "--reconstructor", "stereo", "-o", theirs)
    placed = " and ".join(str(_placed(each)) for each in (ours, theirs))
    bench.row(f"{len(photos)} photos to a cache; 0.3.0. They place {placed}", cost, peer, "2x")


def _placed(cache: Path) -> int:
    """The photos in the largest group."""
    groups = [frame.get("group", 0) for frame in json.loads((cache / "transforms.json").read_text())["frames"]]
    return max(map(groups.count, groups))


def first_frame(bench: Bench) -> None:
    stages.cache(bench)


def first_look(bench: Bench) -> None:
    _, build, seconds = _build(bench)
    bench.share("A first look; the build", Cost(seconds), build, "1/3")


def edits(bench: Bench) -> None:
    """The engine gets what the add-on's Apply Changes gives it."""
    cache, build, _ = _build(bench)
    for change in ("add", "move", "mask"):
        manifest = bench.work("inputs.changed", bench.new(""), cache, _home(bench), change, CHANGED).result
        cost = bench.engine(
            "reconstruct", manifest, "--reconstructor", "stereo", "-o", (new := bench.new("cache")), "--json"
        )
        if _placed(new) < _placed(cache):
            raise Failed(f"After `{change}`, fewer photos are placed together.")
        bench.share(f"One photo of the home: {change}; the build", cost, build, "1/4")
        bench.profile(change.title(), cost)


def proxy(bench: Bench) -> None:
    cost = bench.work("blender.preview_with_proxy", bench.new("blender"), _build(bench)[0])
    bench.row("Preview Frame after moving a proxy", cost, target="under 2 s")


def _into_mp4(bench: Bench, previous: bool, *size: object) -> Cost:
    """Each frame after the first, along STRETCH. Both releases draw the same poses and depth."""
    cache, count = _build(bench)[0], bench.size(41, 11)
    source = bench.work("inputs.in_format_1", bench.new("cache"), cache).result if previous else cache

    def take(frames: int) -> Cost:
        path = bench.work("inputs.path", bench.new(""), cache / "transforms.json", frames, STRETCH).result
        options = "--path", path, "--generator", "reproject", *size, "-o", bench.new("take.mp4"), "--json"
        return bench.run(bench.previous if previous else ENGINE, "generate", source, *options)

    many = take(count)
    return many.beyond(take(1), count - 1)


def sphere(bench: Bench) -> None:
    width = bench.size(4096, 1024)
    ours, peer = (_into_mp4(bench, previous, "--width", width) for previous in (False, True))
    bench.row(f"A {width}-wide frame into an MP4; 0.3.0", ours, peer, "2x")
    bench.profile("Frames", ours)


def flat(bench: Bench) -> None:
    width, around = bench.size((1920, 2048), (480, 512))
    ours, peer = _into_mp4(bench, False, "--view", "flat", "--width", width), _into_mp4(bench, True, "--width", around)
    bench.row(f"A flat frame, {width} wide, into an MP4; a {around}-wide sphere in 0.3.0", ours, peer, "2x")


def stereo(bench: Bench) -> None:
    """Before encoding, since so large a pair takes another codec."""
    cache, width = _build(bench)[0], bench.size(4096, 1024)
    path = bench.work("inputs.path", bench.new(""), cache / "transforms.json", 9, STRETCH).result
    pair, mono = (bench.work("engine.final_frame", cache, path, view, width) for view in ("stereo", "sphere"))
    bench.share(f"A stereo frame, {width} wide; a mono frame", pair, mono, "1.6")


def scaffold_frame(bench: Bench) -> None:
    """The z-buffer draws as many points as the photos hold."""
    count, width = bench.size((1_600_000, 1024), (100_000, 256))
    photos = bench.cache(bench.input("inputs.reduced", bench.scene, width))
    points = bench.cache(bench.input("inputs.some_points", bench.scene, count))
    ours = bench.work("engine.scaffold_frame", photos, bench.path(bench.scene, 100), width)
    peer = bench.work("peers.scatter_reduce", points, bench.path(bench.scene, 9), width)
    bench.row(f"A scaffold frame from three photos, {width} wide; `torch.scatter_reduce`", ours, peer, "10x")


def glb(bench: Bench) -> None:
    cache, build, _ = _build(bench)
    cost = bench.engine("export", cache, "-o", bench.new("home.glb"), "--json")
    bench.share("Exporting the GLB; the build", cost, build, "1/2")
    bench.profile("Export", cost)


def hundred(bench: Bench) -> None:
    photos, costs = photos_of(_many(bench)), []
    for some in (photos, photos[: len(photos) // 10]):
        cache = bench.new("cache")
        costs.append(bench.engine("reconstruct", *some, "--reconstructor", "stereo", "-o", cache, "--json"))
        bench.log(f"{_placed(cache)} of {len(some)} photos are in the largest group")
    bench.share(f"{len(photos)} photos to a cache; a tenth of them", *costs, target="12, in under 4 GB")
    bench.profile(f"{len(photos)} photos", costs[0])


def compiling(bench: Bench) -> None:
    """From nothing, as after an install."""
    costs = [
        bench.run(ENGINE, "compile", may_compile=True, NUMBA_CACHE_DIR=str(bench.new("kernels")), **cores)
        for cores in ({}, {"NUMBA_NUM_THREADS": "1"})
    ]
    bench.row("`compile`; on one core", *costs)


ROWS = [tour, first_look, edits, proxy, sphere, flat, stereo, scaffold_frame, glb, first_frame]
LONG_ROWS = [hundred, compiling]
