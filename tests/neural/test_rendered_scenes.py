"""What stand-ins for the depth networks gain or cost on the Cycles scenes, from photos alone. Opt-in: minutes."""

import numpy as np
import pytest
import tiny
from oracles import Oracle, rough, rubbish

from benchmarks.quality import scores
from benchmarks.quality.trials import true_views
from pantheon360 import load_cache
from pantheon360.events import SILENT
from pantheon360.media.images import read_colour
from pantheon360.reconstruct.crops import disparities, pointmaps
from pantheon360.reconstruct.inputs import gather_inputs
from pantheon360.render.reproject import Reprojector

MOST_COST = 0.3  # dB
WITHOUT_NETWORKS = {}  # each scene's score, which all of its cases share


def score(command, scene, folder, reconstructor):
    """The mean PSNR of the true views, from a cache of the scene's photos."""
    photos = [scene / "inputs" / name for name in scores.read_frames(scene / "inputs")]
    assert command("reconstruct", *photos, "-o", folder)["reconstructor"] == reconstructor
    cache = load_cache(folder)
    renderer = Reprojector(cache, cache.photos[0].width)
    views = true_views(scene, scores.largest_group(cache)).items()
    pairs = ((renderer.render(pose).colour, read_colour(scene / "truth" / name)[0]) for name, pose in views)
    return np.mean([scores.compare(*each)[0] for each in pairs])


@pytest.mark.parametrize(
    ("network", "spoil", "least_gain"),
    [
        pytest.param("pi3", list, 0, id="pi3-true"),
        pytest.param("pi3", rough, -MOST_COST, id="pi3-rough"),
        pytest.param("pi3", rubbish, -MOST_COST, id="pi3-rubbish"),
        pytest.param("monocular", list, 0, id="monocular-true"),
        pytest.param("monocular", rubbish, -MOST_COST, id="monocular-rubbish"),
    ],
)
@pytest.mark.parametrize("name", ["room", "street"])
def test_a_true_network_gains_and_a_wrong_one_costs_little(
    full_size, outside_data, tmp_path, command, models_folder, monkeypatch, name, network, spoil, least_gain
):
    scene = outside_data / "scenes" / name
    if name not in WITHOUT_NETWORKS:
        WITHOUT_NETWORKS[name] = score(command, scene, tmp_path / "plain", "stereo")
    views = spoil(gather_inputs([scene / "inputs/transforms.json"], SILENT).photos)
    if network == "pi3":
        tiny.install_pi3(models_folder, monkeypatch, pointmaps.CROPS, Oracle(views, pointmaps.CROPS).point_maps)
    else:
        tiny.install_monocular(models_folder, monkeypatch, Oracle(views, disparities.CROPS).disparities)
    plain, neural = WITHOUT_NETWORKS[name], score(command, scene, tmp_path / "neural", network)
    print(f"{name}, {network}: {neural:.2f} dB with the stand-in, and {plain:.2f} without")
    assert neural > plain + least_gain
