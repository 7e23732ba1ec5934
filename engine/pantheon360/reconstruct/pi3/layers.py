"""Pi3's building blocks. Attribute names are those of the tensors in its checkpoint."""

import torch
from torch import Tensor, nn
from torch.nn import functional

PATCH = 14  # pixels
REGISTERS = 5
HEAD = 64  # channels
ROTARY_BASE = 100.0


def rotary_angles(rows: int, columns: int) -> Tensor:
    """Radians [REGISTERS + rows * columns, 2, HEAD / 4] by which each token turns for its row and its column."""
    patches = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)) + 1
    positions = functional.pad(patches, (0, 0, REGISTERS, 0))
    return positions[..., None] * ROTARY_BASE ** -(torch.arange(HEAD // 4) / (HEAD // 4))


def _turned(heads: Tensor, angles: Tensor) -> Tensor:
    """`heads` [..., tokens, HEAD] with each pair of channels turned by `angles` [tokens, 2, HEAD / 4]."""
    first, second = heads.unflatten(-1, (2, 2, -1)).unbind(-2)
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([first * cos - second * sin, second * cos + first * sin], -2).flatten(-3)


class Attention(nn.Module):
    def __init__(self, width: int, normed: bool) -> None:
        super().__init__()
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.q_norm, self.k_norm = (nn.LayerNorm(HEAD, eps=1e-5) if normed else nn.Identity() for _ in range(2))

    def forward(self, tokens: Tensor, angles: Tensor) -> Tensor:
        queries, keys, values = self.qkv(tokens).unflatten(-1, (3, -1, HEAD)).permute(2, 0, 3, 1, 4)
        queries = _turned(self.q_norm(queries), angles).to(values.dtype)
        keys = _turned(self.k_norm(keys), angles).to(values.dtype)
        return self.proj(functional.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.fc2(functional.gelu(self.fc1(tokens)))


class LayerScale(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(width))

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens * self.gamma


class Block(nn.Module):
    """Tokens [B, T, width] to the same. Only the trunk's blocks have QK norm and LayerScale."""

    def __init__(self, width: int, in_trunk: bool) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(width, eps=1e-6) for _ in range(2))
        self.attn, self.mlp = Attention(width, in_trunk), FeedForward(width)
        self.ls1, self.ls2 = (LayerScale(width) if in_trunk else nn.Identity() for _ in range(2))

    def forward(self, tokens: Tensor, angles: Tensor) -> Tensor:
        tokens = tokens + self.ls1(self.attn(self.norm1(tokens), angles))
        return tokens + self.ls2(self.mlp(self.norm2(tokens)))


class Branch(nn.Module):
    """Each view's trunk tokens [V, T, 2 * width] to its patches' features [V, T - REGISTERS, outputs]."""

    def __init__(self, width: int, depth: int, outputs: int) -> None:
        super().__init__()
        self.projects, self.linear_out = nn.Linear(2 * width, width), nn.Linear(width, outputs)
        self.blocks = nn.ModuleList(Block(width, in_trunk=False) for _ in range(depth))

    def forward(self, tokens: Tensor, angles: Tensor) -> Tensor:
        tokens = self.projects(tokens)
        for block in self.blocks:
            tokens = block(tokens, angles)
        return self.linear_out(tokens)[:, REGISTERS:]


class PixelHead(nn.Module):
    """Patch features [V, rows * columns, width] to a map [V, H, W, channels]."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.proj = nn.Linear(width, channels * PATCH**2)

    def forward(self, features: Tensor, rows: int) -> Tensor:
        grid = self.proj(features).transpose(1, 2).unflatten(2, (rows, -1))
        return functional.pixel_shuffle(grid, PATCH).permute(0, 2, 3, 1)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.res_conv1, self.res_conv2, self.res_conv3 = (nn.Linear(width, width) for _ in range(3))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.res_conv3(self.res_conv2(self.res_conv1(features).relu()).relu()).relu()


class CameraHead(nn.Module):
    """Patch features [V, P, width] to camera-to-world poses [V, 4, 4]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.res_conv = nn.Sequential(Residual(width), Residual(width))
        self.more_mlps = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.fc_t, self.fc_rot = nn.Linear(width, 3), nn.Linear(width, 9)

    def forward(self, features: Tensor) -> Tensor:
        pooled = self.more_mlps(self.res_conv(features).mean(1))
        # On the CPU, since not every device has an SVD. One that met NaN would raise; the translation passes it on.
        rows = functional.normalize(self.fc_rot(pooled).unflatten(-1, (3, 3)), dim=-1).cpu().nan_to_num()
        left, _, right = torch.linalg.svd(rows)
        handedness = functional.pad(torch.det(left @ right)[:, None], (2, 0), value=1)
        poses = torch.eye(4, device=pooled.device).repeat(len(pooled), 1, 1)
        poses[:, :3, :3], poses[:, :3, 3] = (left * handedness[:, None] @ right).to(pooled.device), self.fc_t(pooled)
        return poses
