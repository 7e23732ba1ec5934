"""The Pi3 network: any number of views in, and a point map and a pose for each out."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import Dinov2WithRegistersConfig, Dinov2WithRegistersModel

from pantheon360.files import reading
from pantheon360.neural.catalogue import PI3
from pantheon360.reconstruct.pi3.layers import (
    HEAD,
    PATCH,
    REGISTERS,
    Block,
    Branch,
    CameraHead,
    PixelHead,
    rotary_angles,
)

# Parts of the encoder's tensor names: the checkpoint's, and what transformers calls them.
ENCODER_NAMES = {
    "encoder.cls_token": "encoder.embeddings.cls_token",
    "encoder.register_tokens": "encoder.embeddings.register_tokens",
    "encoder.pos_embed": "encoder.embeddings.position_embeddings",
    "encoder.patch_embed.proj.": "encoder.embeddings.patch_embeddings.projection.",
    "encoder.norm.": "encoder.layernorm.",
    "encoder.blocks.": "encoder.encoder.layer.",
    ".attn.proj.": ".attention.o_proj.",
    ".ls1.gamma": ".layer_scale1.lambda1",
    ".ls2.gamma": ".layer_scale2.lambda1",
}


class Pi3(nn.Module):
    """The default sizes are the published model's."""

    image_mean: Tensor
    image_std: Tensor

    def __init__(self, width: int = 1024, encoder_depth: int = 24, depth: int = 36, branch_depth: int = 5) -> None:
        super().__init__()
        self.register_buffer("image_mean", torch.zeros(1, 3, 1, 1))
        self.register_buffer("image_std", torch.ones(1, 3, 1, 1))
        self.encoder = Dinov2WithRegistersModel(
            Dinov2WithRegistersConfig(
                hidden_size=width,
                num_hidden_layers=encoder_depth,
                num_attention_heads=width // HEAD,
                patch_size=PATCH,
                image_size=518,
                num_register_tokens=4,
                layer_norm_eps=1e-6,
            )
        )
        self.register_token = nn.Parameter(torch.zeros(1, 1, REGISTERS, width))
        self.decoder = nn.ModuleList(Block(width, in_trunk=True) for _ in range(depth))
        self.point_decoder, self.point_head = Branch(width, branch_depth, width), PixelHead(width, 3)
        self.conf_decoder, self.conf_head = Branch(width, branch_depth, width), PixelHead(width, 1)
        self.camera_decoder, self.camera_head = Branch(width, branch_depth, width // 2), CameraHead(width // 2)

    @classmethod
    def from_pretrained(cls, folder_or_hub_id: str | Path = PI3.repository) -> "Pi3":
        """Load the authors' checkpoint, on the CPU. A hub id is downloaded unless it is on disk already."""
        (name,) = PI3.files
        if isinstance(folder_or_hub_id, Path) or Path(folder_or_hub_id).exists():
            file = Path(folder_or_hub_id, name)
        elif folder_or_hub_id == PI3.repository and PI3.installed:
            file = PI3.folder / name
        else:
            file = Path(hf_hub_download(folder_or_hub_id, name))
        with torch.device("meta"):
            model = cls()
        with reading(file, "Pi3's weights"):
            model.load_state_dict(renamed(load_file(file)), assign=True)
        # Autocast would keep a half-precision copy of every weight that requires a gradient: 1.9 GB.
        return model.float().eval().requires_grad_(False)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        """`images` [B, N, 3, H, W] are RGB in 0..1, with sides that are multiples of 14.

        Returns `local_points` [B, N, H, W, 3] in each camera's OpenCV axes, `points` in a world of arbitrary frame and
        scale, `conf` [B, N, H, W, 1] as logits, and `camera_poses` [B, N, 4, 4], camera to world.
        """
        scenes, views, _, height, width = images.shape
        if height % PATCH or width % PATCH:
            raise ValueError(f"Pi3 needs sides that are multiples of {PATCH}, not {width}x{height}.")
        rows = height // PATCH
        angles = rotary_angles(rows, width // PATCH).to(images.device)
        tokens = self._trunk(images.flatten(0, 1), angles, views)
        shape, confidence, camera = (
            branch(tokens, angles).float() for branch in (self.point_decoder, self.conf_decoder, self.camera_decoder)
        )
        with torch.autocast(images.device.type, enabled=False):
            slopes, log_depth = self.point_head(shape, rows).split([2, 1], -1)
            local = torch.cat([slopes * log_depth.exp(), log_depth.exp()], -1)
            poses = self.camera_head(camera)
            outputs = {
                "points": torch.einsum("vij,vhwj->vhwi", poses[:, :3, :3], local) + poses[:, None, None, :3, 3],
                "local_points": local,
                "conf": self.conf_head(confidence, rows),
                "camera_poses": poses,
            }
        return {name: values.unflatten(0, (scenes, views)) for name, values in outputs.items()}

    def _trunk(self, images: Tensor, angles: Tensor, views: int) -> Tensor:
        """The last two blocks' tokens [B * N, T, 2 * width]. Blocks attend within a view and across all in turn."""
        # The encoder's class token and its four registers give way to the trunk's five.
        patches = self.encoder((images - self.image_mean) / self.image_std).last_hidden_state[:, REGISTERS:]
        tokens = torch.cat([self.register_token[0].expand(len(patches), -1, -1), patches], 1)
        before, all_angles = tokens, angles.repeat(views, 1, 1)
        for index, block in enumerate(self.decoder):
            before, scope = tokens, all_angles if index % 2 else angles
            tokens = block(tokens.reshape(-1, len(scope), tokens.shape[-1]), scope).reshape(tokens.shape)
        return torch.cat([before, tokens], -1)


def renamed(checkpoint: dict[str, Tensor]) -> dict[str, Tensor]:
    """The authors' tensors under the names that `Pi3` has for them."""
    tensors = {"encoder.embeddings.mask_token": torch.zeros_like(checkpoint["encoder.cls_token"][0])}  # never used
    for name, tensor in checkpoint.items():
        if not name.startswith("encoder."):
            tensors[name] = tensor
            continue
        for theirs, ours in ENCODER_NAMES.items():
            name = name.replace(theirs, ours)
        if ".attn.qkv." in name:
            for letter, third in zip("qkv", tensor.chunk(3), strict=True):
                tensors[name.replace(".attn.qkv.", f".attention.{letter}_proj.")] = third
        else:
            tensors[name] = tensor
    return tensors
