"""The exact savings change nothing, and the approximations leave out only what they say."""

import copy
import math

import numpy as np
import pytest
import tiny
import torch
from diffusers import UNetSpatioTemporalConditionModel
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from pantheon360.diffusion.approximations import SHORTCUTS, Shortcuts
from pantheon360.diffusion.block_cache import BlockCache
from pantheon360.diffusion.conditioning import Condition
from pantheon360.diffusion.optimizations import streamline
from pantheon360.diffusion.sampler import noise_levels, sample_latents, unet_passes
from pantheon360.diffusion.seams import wrap_convolutions
from pantheon360.diffusion.settings import Settings


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def inputs(tokens=8, rows=4, columns=8):
    random = torch.Generator().manual_seed(tokens)
    latents, context = (torch.randn(shape, generator=random) for shape in ((1, 3, 8, rows, columns), (1, tokens, 32)))
    return latents, torch.tensor([0.3]), context, torch.tensor([[4, 127, 0.02]])


def with_and_without_savings(name, wraps):
    plain = tiny.make_networks()[name]
    if wraps:
        wrap_convolutions(plain)
    quick = copy.deepcopy(plain)
    streamline(quick)
    return plain, quick


@pytest.mark.parametrize(("tokens", "rows", "wraps"), [(8, 4, True), (1, 4, False), (3, 3, True)])
def test_the_streamlined_unet_gives_the_same_with_less_work(tokens, rows, wraps):
    results, work = [], []
    for unet in with_and_without_savings("unet", wraps):
        with FlopCounterMode(display=False) as counter:
            results.append(unet(*inputs(tokens, rows)).sample)
        work.append(counter.get_total_flops())
    assert results[0].std() > 0.1 and torch.allclose(*results, atol=2e-5)
    assert work[1] < work[0]


@pytest.mark.parametrize("wraps", [True, False])
def test_the_streamlined_vae_decodes_the_same(wraps):
    plain, quick = (vae.decode(inputs()[0][0, :, :4], 3).sample for vae in with_and_without_savings("vae", wraps))
    assert plain.std() > 0.05 and torch.allclose(plain, quick, atol=2e-5)


@pytest.mark.parametrize(("layers", "attends_on_top"), [(1, True), (2, True), (2, False)])
def test_fresh_deep_features_give_the_whole_unets_answer_also_when_rolled(layers, attends_on_top):
    config = dict(tiny.make_networks()["unet"].config, layers_per_block=layers, block_out_channels=(32, 64))
    if not attends_on_top:
        config |= {name: config[name][::-1] for name in ("down_block_types", "up_block_types")}
    unet = UNetSpatioTemporalConditionModel.from_config(config)
    wrap_convolutions(unet)
    cache, (latents, *rest), deep_passes = BlockCache(unet), inputs(), []
    unet.mid_block.register_forward_hook(lambda *_: deep_passes.append(1))
    whole = cache(latents, *rest).sample
    cache.advance(whole=False, columns=2)
    assert torch.allclose(cache(latents.roll(2, -1), *rest).sample, whole.roll(2, -1), atol=2e-5)
    assert len(deep_passes) == 1


@given(st.integers(2, 60), st.sampled_from(list(SHORTCUTS.values())), st.sampled_from([1.0, 3.0]))
def test_no_pass_reuses_features_that_are_missing_or_too_old(count, shortcuts, guidance):
    settings = Settings(steps=count, guidance=(guidance, guidance))
    steps = shortcuts.steps(settings, [*np.geomspace(700, 0.002, count), 0])
    assert len(steps) == count and steps[-1].following == 0
    for number, step in enumerate(steps):
        source = max(earlier for earlier in range(number + 1) if steps[earlier].whole)
        assert number - source < shortcuts.refresh and steps[source].guided >= step.guided
    assert count > 6 or all(step.whole for step in steps)
    assert guidance > 1 or not any(step.guided for step in steps)


def test_exact_sampling_leaves_out_nothing():
    assert unet_passes(Settings(), False, SHORTCUTS["exact"]) == (50, 0)
    assert unet_passes(Settings(), True, Shortcuts(guided=(0.28, math.inf))) == (90, 0)


def test_each_side_and_direction_keeps_features_of_its_own(tmp_path):
    """A UNet that ignores noise and time has the same deep features at each step, so reusing them must be exact."""
    settings = Settings(width=32, frames=3, steps=4, seam="roll")
    networks = tiny.load(tmp_path, tiny.SETTINGS)
    networks.unet.conv_in.weight[:, :4] = networks.unet.time_embedding.linear_2.weight[:] = 0
    forwards, backwards = (Condition(each[0][:, :, :4], *each[2:]) for each in (inputs(8), inputs(7)))
    noise, deep_passes, every_other = inputs(1)[0][:, :, :4], [], Shortcuts(refresh=13)
    exact = sample_latents(networks, settings, noise, forwards, backwards)
    networks.unet.mid_block.register_forward_hook(lambda *_: deep_passes.append(1))
    cached = sample_latents(networks, settings, noise, forwards, backwards, shortcuts=every_other)
    assert torch.allclose(cached, exact, atol=1e-3)
    assert len(noise_levels(settings)) == 5 and unet_passes(settings, True, every_other) == (len(deep_passes), 8)
