"""The published architectures with stand-in weights, in the hub's layout. Opt-in."""

import runpy
import shutil
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation

import svd
import synthetic
from pantheon360.diffusion import budget
from pantheon360.diffusion.budget import Budget, Sizes, measure
from pantheon360.diffusion.checkpoint import open_checkpoint
from pantheon360.diffusion.conditioning import condition, denoise
from pantheon360.diffusion.networks import load_networks
from pantheon360.diffusion.optimizations import streamline
from pantheon360.diffusion.seams import wrap_convolutions
from pantheon360.diffusion.stage import Stage
from pantheon360.neural.catalogue import MONOCULAR, SVD
from pantheon360.neural.device import Device
from pantheon360.reconstruct.pi3 import Pi3

pytestmark = pytest.mark.usefixtures("full_size")


@pytest.fixture
def scratch(models_folder):
    """pytest keeps its last few temporary folders, and these files are gigabytes."""
    models_folder.mkdir()
    with torch.no_grad():
        yield models_folder
    shutil.rmtree(models_folder)


def test_pi3_returns_what_the_authors_code_returns(outside_data, scratch):
    save_file(runpy.run_path(outside_data / "facts/pi3_test_weights.py")["weights"](), scratch / "model.safetensors")
    reference = np.load(outside_data / "facts/pi3_reference.npz")
    outputs = Pi3.from_pretrained(str(scratch))(torch.from_numpy(reference["images"]))
    assert set(outputs) == set(reference) - {"images"}
    for name, values in outputs.items():
        error = np.abs(values.numpy() - reference[name]).max() / np.abs(reference[name]).max()
        print(f"{name}: largest error over largest value {error:.1e}")
        assert values.shape == reference[name].shape and error < 1e-4


def test_depth_anything_small_reconstructs_a_photo(scratch, tmp_path, command):
    model = DepthAnythingForDepthEstimation(DepthAnythingConfig())
    model.head.conv3.bias.fill_(1)
    model.save_pretrained(MONOCULAR.folder)
    assert (MONOCULAR.folder / "model.safetensors").stat().st_size == pytest.approx(MONOCULAR.size, abs=1e6)
    synthetic.write_room(tmp_path, synthetic.POSES[:1], 1024, depth=False)
    assert command("reconstruct", tmp_path / "00.png", "-o", tmp_path / "cache")["reconstructor"] == "monocular"


def test_svd_loads_and_takes_a_step_at_1024x512(scratch):
    for name, build in svd.BUILDERS.items():
        build().half().save_pretrained(SVD.folder / name, variant="fp16")
    assert sum((SVD.folder / name).stat().st_size for name in SVD.files) == pytest.approx(SVD.size, abs=1e6)
    checkpoint = open_checkpoint()
    assert measure(checkpoint) == Sizes()
    # Loaded in half precision as for a GPU, and widened one at a time, which keeps this under 10 GB.
    networks = replace(load_networks(checkpoint, Device("cuda", "GPU", 0), Budget()), device=Device("cpu", "CPU", 0))
    networks.clip.float()
    # Two frames and one pass: a whole guided step is 25 times the work.
    stage = Stage(synthetic.room_cache(synthetic.POSES[:1], 1024), 1024)
    guides = [stage.guide(pose) for pose in synthetic.POSES[:2]]
    given = condition(networks, checkpoint.settings, guides, False, torch.Generator().manual_seed(0))
    networks = replace(networks, clip=None)
    clean = denoise(networks.unet.float(), 35 * torch.randn(given.latents.shape), torch.tensor([35.0]), given)
    assert clean.shape == (1, 2, 4, 64, 128) and clean.isfinite().all()
    networks = replace(networks, unet=None)
    (picture,) = networks.decode(clean[0, :1])
    assert picture.shape == (512, 1024, 3) and picture.std() > 1


class Tally(TorchDispatchMode):
    """The most bytes that new tensors hold at once. torch's MemTracker counts the same, but takes minutes here."""

    def __init__(self):
        super().__init__()
        self.alive, self.peak = weakref.WeakKeyDictionary(), 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        for each in result if isinstance(result, tuple) else [result]:
            if isinstance(each, torch.Tensor) and not operation.is_view:
                self.alive[each.untyped_storage()] = each.untyped_storage().nbytes()
        self.peak = max(self.peak, sum(self.alive.values()))
        return result


def peak_bytes(run):
    with torch.no_grad(), Tally() as tally:
        run()
    return tally.peak


def test_the_memory_estimates_cover_the_tensors_of_a_full_window():
    with FakeTensorMode(allow_non_fake_inputs=True):
        unet, vae = svd.unet(), svd.vae()
        for network in (unet, vae):
            wrap_convolutions(network)
            streamline(network)
        inputs = torch.empty(1, 25, 8, 64, 128), torch.ones(1), torch.empty(1, 8, 1024), torch.ones(1, 3)
        latent_map, picture_map = 25 * 64 * 128 * 320 * 4, 512 * 1024 * 128 * 4
        counted = [peak_bytes(lambda: unet(*inputs)) / latent_map]
        unet.enable_forward_chunking()
        counted += [
            peak_bytes(lambda: unet(*inputs)) / latent_map,
            peak_bytes(lambda: vae.decode(torch.empty(8, 4, 64, 128), num_frames=8)) / (8 * picture_map),
            peak_bytes(lambda: vae.encode(torch.empty(1, 3, 512, 1024))) / picture_map,
        ]
    estimates = [budget.UNET_MAPS, budget.CHUNKED_UNET_MAPS, budget.DECODER_MAPS, budget.ENCODER_MAPS]
    print(counted)
    assert all(0.75 * estimate < count <= estimate for count, estimate in zip(counted, estimates, strict=True))
