"""SVD's published architecture with random weights: at full size, or with `thinner` times fewer channels."""

from diffusers import (
    AutoencoderKLTemporalDecoder,
    EulerDiscreteScheduler,
    StableVideoDiffusionPipeline,
    UNetSpatioTemporalConditionModel,
)
from transformers import CLIPImageProcessorPil, CLIPVisionConfig, CLIPVisionModelWithProjection

GROUPS = 32  # of every norm, so no layer can be thinner


def unet(thinner=1):
    return UNetSpatioTemporalConditionModel(
        sample_size=96,
        block_out_channels=tuple(channels // thinner for channels in (320, 640, 1280, 1280)),
        num_attention_heads=tuple(max(1, heads // thinner) for heads in (5, 10, 20, 20)),
    )


def vae(thinner=1):
    channels = tuple(max(GROUPS, each // thinner // GROUPS * GROUPS) for each in (128, 256, 512, 512))
    return AutoencoderKLTemporalDecoder(
        down_block_types=("DownEncoderBlock2D",) * 4, block_out_channels=channels, layers_per_block=2
    )


def clip(thinner=1):
    return CLIPVisionModelWithProjection(
        CLIPVisionConfig(
            hidden_size=1280 // thinner,
            intermediate_size=5120 // thinner,
            num_hidden_layers=32 // thinner,
            num_attention_heads=16,
            patch_size=14,
            hidden_act="gelu",
            projection_dim=1024,
        )
    )


BUILDERS = {"unet": unet, "vae": vae, "image_encoder": clip}
KINDS = {
    "unet": UNetSpatioTemporalConditionModel,
    "vae": AutoencoderKLTemporalDecoder,
    "image_encoder": CLIPVisionModelWithProjection,
}


def pipeline(networks):
    """diffusers' own, with the published scheduler. `networks` are named as in BUILDERS."""
    scheduler = EulerDiscreteScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        prediction_type="v_prediction",
        use_karras_sigmas=True,
        sigma_min=0.002,
        sigma_max=700.0,
        timestep_spacing="leading",
        timestep_type="continuous",
        steps_offset=1,
    )
    return StableVideoDiffusionPipeline(**networks, scheduler=scheduler, feature_extractor=CLIPImageProcessorPil())
