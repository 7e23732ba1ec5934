from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch
from diffusers.pipelines.stable_video_diffusion.pipeline_stable_video_diffusion import _resize_with_antialiasing
from knowing import SCALING, KnowingUnet, PlainVae, SilentUnet, plain_networks
from PIL import Image

import svd
import synthetic
from pantheon360.diffusion.conditioning import condition
from pantheon360.diffusion.guides import Guide
from pantheon360.diffusion.networks import squashed, to_signed
from pantheon360.diffusion.sampler import noise_levels, sample_latents, sample_window, unet_passes
from pantheon360.diffusion.settings import ARGUS, STOCK, Settings
from pantheon360.diffusion.stage import Stage
from pantheon360.errors import UserError
from pantheon360.events import Reporter

POSES = [synthetic.pose_at(-1 + 0.3 * step, -0.2) for step in range(5)]
UNGUIDED = {"guidance": (1.0, 1.0)}


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def truths():
    return np.stack([synthetic.render(pose, 64).photo for pose in POSES])


@pytest.fixture(scope="module")
def guides(truths):
    """With a hole on the left and a band of sky on top."""
    known, solid = np.ones((2, 32, 64), bool)
    known[:, :16] = solid[:, :16] = solid[:4] = False
    return [Guide(picture, known, solid) for picture in truths]


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def changed(settings, **changes):
    return Settings(**settings.model_dump() | {"width": 64, "steps": 4} | changes)


def test_a_constant_scaffold_reproduces_the_diffusers_pipeline(tmp_path, truths):
    settings = changed(STOCK, seam="none", steering=None)
    pipeline = svd.pipeline(tiny.make_networks())
    theirs = pipeline(
        Image.fromarray(truths[0]), 32, 64, num_frames=4, num_inference_steps=4, generator=seeded(), output_type="np"
    ).frames[0]
    ours = sample_window(tiny.load(tmp_path, settings), settings, [Guide.whole(truths[0])] * 4, False, seeded())
    assert theirs.std() > 0.05
    assert np.abs(ours - 255 * theirs).max() < 0.51  # rounding to bytes


@pytest.mark.parametrize(
    ("changes", "ends_on_anchor"),
    [
        ({}, False),
        ({}, True),
        ({"anchors": 2, "fusion": False}, True),
        ({"anchors": 2}, True),
        ({"scaffold": "dense", "seam": "roll"}, True),
    ],
    ids=["single", "single fused", "dual", "dual fused", "rolling"],
)
def test_a_denoiser_that_knows_the_answer_gives_the_true_frames_in_order(truths, guides, changes, ends_on_anchor):
    settings = changed(Settings(), **UNGUIDED, **changes)
    unet = KnowingUnet(truths, quarter_turns=4)
    made = sample_window(plain_networks(unet, decode_chunk=2), settings, guides, ends_on_anchor, seeded())
    assert np.array_equal(made, truths)
    assert (len(unet.calls), 0) == unet_passes(settings, ends_on_anchor)


def test_fusion_is_the_mean_of_a_pass_from_each_anchor(truths, guides):
    class AnchorEverywhere(KnowingUnet):
        def forward(self, inputs, *rest):
            inputs = inputs.clone()
            inputs[:, :, 3:] = inputs[:, :1, 3:]
            return super().forward(inputs, *rest)

    unet = AnchorEverywhere(truths)
    made = sample_window(plain_networks(unet), changed(Settings(), **UNGUIDED), guides, True, seeded())
    assert np.abs(made - truths[[0, -1]].mean(0)).max() <= 0.51
    forwards, backwards = unet.calls[:2]
    assert torch.equal(forwards.scaled, backwards.scaled.flip(0))
    assert not torch.allclose(forwards.tokens, backwards.tokens)


@pytest.mark.parametrize(
    ("settings", "lit_frames"), [(Settings(), [0]), (Settings(anchors=2), [0, 4]), (ARGUS, [0, 1, 2, 3, 4])]
)
def test_holes_are_black_and_only_anchors_have_the_sky_unless_the_scaffold_is_dense(
    truths, guides, settings, lit_frames
):
    given = condition(plain_networks(None), settings, guides, True, seeded())
    latents = given.latents[0]
    assert (latents[..., :16] == -1).all()
    assert [index for index, frame in enumerate(latents) if (frame[:, :4] > -1).any()] == lit_frames
    # Unscaled, and with the augmentation's noise.
    assert (latents - to_signed(truths))[..., 4:, 16:].std() == pytest.approx(0.02, rel=0.05)
    assert given.tokens.shape == (1, 8, 3)
    assert given.time_ids[0].tolist() == pytest.approx([4, 127, 0.02])


def test_a_residual_model_sees_the_fill_and_its_holes_and_the_vaes_loss_cancels(guides, monkeypatch):
    monkeypatch.setattr(PlainVae, "decode", lambda _, latents, num_frames: SimpleNamespace(sample=0.5 * latents))
    networks, pictures = plain_networks(SilentUnet()), np.stack([guide.colour for guide in guides])
    settings = Settings(scaffold="filled", steps=3, augmentation=0, **UNGUIDED)
    painted = sample_window(networks, settings, guides, False, torch.Generator().manual_seed(0))
    assert np.abs(painted.astype(int) - pictures).max() <= 1
    assert torch.equal(networks.unet.given[:, :3], to_signed(pictures))
    assert np.array_equal(networks.unet.given[:, 3], [~guide.known for guide in guides]) and not guides[1].known.all()


def test_argus_sees_the_seam_a_quarter_turn_further_at_each_step(truths, guides):
    unet = KnowingUnet(truths)
    sample_window(plain_networks(unet), changed(ARGUS), guides, False, seeded())
    conditional, unconditional = unet.calls[::2], unet.calls[1::2]
    for step, call in enumerate(conditional):
        assert torch.equal(call.given, conditional[0].given.roll(16 * step, -1))
    assert not any(call.given.any() or call.tokens.any() for call in unconditional)


def test_steering_starts_from_the_noised_reprojection_and_holds_only_what_is_known(truths, guides):
    class Blind(KnowingUnet):
        """It sees plain grey in anything."""

        def forward(self, inputs, timestep, *rest):
            super().forward(inputs, timestep, *rest)
            return SimpleNamespace(sample=inputs[:, :, :3] / (4 * timestep).exp())

    settings = changed(STOCK, steps=25, steering={"release": 0.001})
    unet = Blind(truths)
    made = sample_window(plain_networks(unet), settings, guides, False, seeded())
    assert np.array_equal(made[:, :, 18:-2], truths[:, :, 18:-2])
    assert np.abs(made[:, :, :18] - 127.5).max() < 1
    start = noise_levels(settings)[0]
    random = seeded()
    torch.randn((1, 3, 32, 64), generator=random)
    noised = to_signed(truths) * SCALING + start * torch.randn((1, 5, 3, 32, 64), generator=random)[0]
    assert start == 35 and torch.allclose(unet.calls[0].scaled * (start**2 + 1) ** 0.5, noised, atol=1e-4)
    released = sample_window(plain_networks(unet), changed(STOCK, steps=25), guides, False, seeded())
    assert np.abs(released - 127.5).max() < 1


@pytest.mark.parametrize("shape", [(512, 1024), (256, 256)])
def test_clip_sees_pictures_shrunk_as_in_the_diffusers_pipeline(shape):
    pictures = np.random.default_rng(0).integers(0, 256, (2, *shape, 3), np.uint8)
    theirs = _resize_with_antialiasing(to_signed(pictures), (224, 224))
    assert torch.allclose(2 * squashed(pictures, 224) - 1, theirs, atol=1e-4)


def test_the_noise_levels_are_those_of_svd():
    levels = noise_levels(Settings())
    assert len(levels) == 26
    assert np.take(levels, [0, 1, 10, 16, 24, 25]) == pytest.approx([700, 545.7, 34.54, 2.269, 0.002, 0], rel=1e-3)


@pytest.mark.parametrize(("seam", "rolls"), [("wrap", True), ("none", False)])
def test_rolling_the_input_by_half_a_turn_rolls_the_output(tmp_path, seam, rolls):
    settings = changed(Settings(), augmentation=0, seam=seam, steps=2, anchors=2)
    networks = tiny.load(tmp_path, settings)
    stage = Stage(synthetic.room_cache(synthetic.POSES[:1], 64), 64)
    guides = [stage.guide(pose) for pose in POSES[:3]]
    noise = torch.randn((1, 3, 4, 8, 16), generator=seeded())

    def sample(turns):
        rolled = [Guide(*(np.roll(part, 32 * turns, 1) for part in vars(each).values())) for each in guides]
        both_ways = [condition(networks, settings, each, True, seeded()) for each in (rolled, rolled[::-1])]
        return networks.decode(sample_latents(networks, settings, noise.roll(8 * turns, -1), *both_ways)[0])

    assert (np.abs(np.roll(sample(0), 32, 2).astype(int) - sample(1)).max() <= 1) == rolls


def test_saving_memory_leaves_the_frames_as_they_are(tmp_path, guides):
    plain = sample_window(tiny.load(tmp_path, tiny.SETTINGS), tiny.SETTINGS, guides, False, seeded())
    frugal = tiny.load(tmp_path, tiny.SETTINGS, offload=True, chunk_feed_forward=True)
    assert np.abs(sample_window(frugal, tiny.SETTINGS, guides, False, seeded()).astype(int) - plain).max() <= 1


def test_half_precision_keeps_the_state_in_single(tmp_path, guides):
    class Half(type(tiny.CPU)):
        dtype = torch.float16

    guides = guides[:3]
    plain = sample_window(tiny.load(tmp_path, tiny.SETTINGS), tiny.SETTINGS, guides, False, seeded())
    networks = tiny.load(tmp_path, tiny.SETTINGS, Half(**vars(tiny.CPU)))
    assert networks.unet.dtype == torch.float16
    assert np.abs(sample_window(networks, tiny.SETTINGS, guides, False, seeded()).astype(int) - plain).mean() < 1


@pytest.mark.parametrize("stage", ["Denoising", "Decoding"])
def test_a_reporter_can_cancel_between_steps_and_between_chunks(truths, guides, stage):
    class Cancelling(Reporter):
        def progress(self, now, done, total):
            if now == stage and 0 < done < total:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        networks = plain_networks(KnowingUnet(truths), decode_chunk=2)
        sample_window(networks, changed(Settings()), guides, False, seeded(), Cancelling())


@pytest.mark.parametrize(("part", "name"), [("unet", "The UNet"), ("vae.decoder", "The VAE"), ("clip", "CLIP")])
def test_nan_is_named_where_it_arises(tmp_path, guides, part, name):
    networks = tiny.load(tmp_path, tiny.SETTINGS)
    first, *rest = part.split(".")
    next(getattr(networks, first).get_submodule(".".join(rest)).parameters()).fill_(torch.nan)
    with pytest.raises(UserError, match=f"{name} returned values that are not numbers"):
        sample_window(networks, tiny.SETTINGS, guides[:3], False, seeded())
