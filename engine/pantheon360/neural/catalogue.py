"""The weights that can be downloaded, and where they are kept. This module imports nothing heavy."""

import os
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from pantheon360.errors import UserError

FOLDER_VARIABLE = "PANTHEON360_MODELS"
LIBRARIES = ("torch", "diffusers", "transformers", "accelerate", "safetensors", "huggingface_hub")
STABILITY_LICENCE = "Stability AI Community License (commercial use up to US$1M of yearly revenue)"
SVD_PARTS = (
    "vae/config.json",
    "vae/diffusion_pytorch_model.fp16.safetensors",
    "image_encoder/config.json",
    "image_encoder/model.fp16.safetensors",
)


def models_folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or "~/.cache/pantheon360/models").expanduser()


def require_libraries() -> None:
    if missing := [name for name in LIBRARIES if find_spec(name) is None]:
        raise UserError(f"The neural route needs {missing[0]}. Install Pantheon360 with its `neural` extra.")


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB"


@dataclass(frozen=True)
class Model:
    name: str
    title: str
    repository: str  # on the Hugging Face Hub
    files: tuple[str, ...]
    size: int  # bytes, to the nearest megabyte
    licence: str
    commercial: bool

    @property
    def folder(self) -> Path:
        return models_folder() / self.name

    @property
    def installed(self) -> bool:
        return all((self.folder / name).is_file() for name in self.files)

    @property
    def terms(self) -> str:
        return f"{self.title}: {gigabytes(self.size)} from {self.repository}. Licence: {self.licence}."

    def require(self) -> Path:
        """The folder of its files, once they and the libraries that read them are there."""
        require_libraries()
        if not self.installed:
            raise UserError(f"{self.folder}: has no weights yet. Run `pantheon360 models download {self.name}`.")
        return self.folder


MONOCULAR = Model(
    "monocular",
    "Depth Anything V2 Small",
    "depth-anything/Depth-Anything-V2-Small-hf",
    ("config.json", "model.safetensors"),
    99_000_000,
    "Apache-2.0",
    commercial=True,
)
MONOCULAR_MEMORY = 1e9  # bytes that it needs to run
PI3 = Model(
    "pi3",
    "Pi3",
    "yyfz233/Pi3",
    ("model.safetensors",),
    3_835_000_000,
    "CC BY-NC 4.0 (non-commercial use only)",
    commercial=False,
)
SVD = Model(
    "svd",
    "Stable Video Diffusion XT",
    "stabilityai/stable-video-diffusion-img2vid-xt",
    (*SVD_PARTS, "unet/config.json", "unet/diffusion_pytorch_model.fp16.safetensors"),
    4_509_000_000,
    STABILITY_LICENCE,
    commercial=True,
)
SVD_BASE = Model(
    "svd-parts",
    "The VAE and CLIP for Argus and trained checkpoints",
    "stabilityai/stable-video-diffusion-img2vid",
    SVD_PARTS,
    1_460_000_000,
    STABILITY_LICENCE,
    commercial=True,
)
MODELS = {model.name: model for model in (MONOCULAR, PI3, SVD, SVD_BASE)}


def find_model(name: str) -> Model:
    if name not in MODELS:
        raise UserError(f"There is no model {name!r}. Choose from {', '.join(MODELS)}.")
    return MODELS[name]
