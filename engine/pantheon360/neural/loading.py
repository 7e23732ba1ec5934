"""Loading a diffusers or transformers network from a folder: safetensors only, and every tensor accounted for."""

import json
from pathlib import Path
from typing import Any

import torch
from transformers.utils.logging import disable_progress_bar

from pantheon360.errors import UserError
from pantheon360.files import reading

CONFIG = "config.json"
# Settings by which the libraries would fetch kernels from the hub and run them, or open files of another format.
UNSAFE_SETTINGS = ("_implementation", "quantization_config", "transformers_weights")


def weight_files(folder: Path) -> list[Path]:
    """The half-precision files if the folder has them, as on the hub, and else the others."""
    files = sorted(folder.glob("*.safetensors"))
    if not files:
        raise UserError(f"{folder}: holds no .safetensors weights. Other formats can run code, so they are not loaded.")
    return [file for file in files if ".fp16" in file.name] or files


def load_network(kind: Any, folder: Path, dtype: torch.dtype) -> Any:
    """An instance of the class `kind`, on the CPU and ready for inference."""
    file = weight_files(folder)[0]
    _check_settings(folder)
    disable_progress_bar()  # it would draw over ours
    with reading(file, f"the weights of a {kind.__name__}"):
        network, outcome = kind.from_pretrained(
            folder,
            dtype=dtype,
            variant="fp16" if ".fp16" in file.name else None,
            use_safetensors=True,
            local_files_only=True,
            output_loading_info=True,
        )
    # Both libraries would go on with random values in place of what is missing.
    if odd := sorted({*outcome["missing_keys"], *outcome["unexpected_keys"]}):
        raise UserError(f"{file}: is not a {kind.__name__}: {len(odd)} tensors are missing or extra, such as {odd[0]}.")
    return network.eval().requires_grad_(False)


def _check_settings(folder: Path) -> None:
    def checked(settings: dict[str, Any]) -> dict[str, Any]:
        for name, value in settings.items():
            if any(part in name for part in UNSAFE_SETTINGS) and value not in (None, "eager", "sdpa", True, False):
                raise UserError(f"{folder / CONFIG}: its {name!r} can run code from elsewhere. Remove that setting.")
        return settings

    with reading(folder / CONFIG, "a network's settings"):
        json.loads((folder / CONFIG).read_bytes(), object_hook=checked)
    if (folder / "adapter_config.json").exists():
        raise UserError(f"{folder}: holds an adapter, which can name files elsewhere. Merge it into the weights first.")
