"""Which weights are trained, and how they are saved. Everything is safetensors, which cannot run code."""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from pantheon360.diffusion.checkpoint import Checkpoint, write_settings
from pantheon360.errors import UserError
from pantheon360.files import inside, reading, replacing, write_whole
from pantheon360.media import transforms
from pantheon360.neural.loading import CONFIG, weight_files
from pantheon360.training.run_folder import TEMPORARY

UNET_FILE = "diffusion_pytorch_model.safetensors"
ADAPTED = ["to_q", "to_k", "to_v", "to_out.0", "proj_in", "proj_out", "net.0.proj", "net.2"]  # the transformers' layers


def trainable(unet: Any, lora: int, frozen_dtype: torch.dtype, seed: int) -> dict[str, torch.nn.Parameter]:
    """Unfreeze all of `unet`, or give it adapters of rank `lora`. Returns what is to be trained, in float32."""
    unet.requires_grad_(True)
    if lora:
        from peft import LoraConfig, inject_adapter_in_model

        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            inject_adapter_in_model(LoraConfig(r=lora, lora_alpha=lora, target_modules=ADAPTED), unet)
        unet.conv_in.requires_grad_(True)  # half of its input is now the scaffold
        for parameter in unet.parameters():
            parameter.data = parameter.data.to(torch.float32 if parameter.requires_grad else frozen_dtype)
    return {name: parameter for name, parameter in unet.named_parameters() if parameter.requires_grad}


def export(folder: Path, unet: Any, base: Checkpoint) -> None:
    """Make `folder` a checkpoint that needs no other. The UNet's weights come last, so it opens only when whole."""
    for name, source in (("vae", base.vae), ("image_encoder", base.clip)):
        _copy_config(source, inside(folder, name))
        for file in weight_files(source):
            if not (copy := inside(folder, f"{name}/{file.name}")).exists():
                with replacing(copy) as partial:
                    shutil.copyfile(file, partial)
        for index in source.glob("*.safetensors.index*.json"):
            write_whole(folder / name / index.name, index.read_bytes())
    write_settings(folder, base.settings)
    _copy_config(base.unet, inside(folder, "unet"), in_channels=unet.config.in_channels)
    _save(folder / "unet" / UNET_FILE, _merged(unet), {"format": "pt"})


def _merged(unet: Any) -> dict[str, Tensor]:
    """The weights under their plain names, with any adapters added in."""
    named = unet.state_dict().items()
    weights = {name.replace(".base_layer", ""): each.float().cpu() for name, each in named if ".lora_" not in name}
    for name, module in unet.named_modules():
        if hasattr(module, "get_delta_weight"):
            weights[f"{name}.weight"] = weights[f"{name}.weight"] + module.get_delta_weight("default").detach().cpu()
    return weights


def _copy_config(source: Path, folder: Path, **changes: int) -> None:
    config = transforms.read_json(source / CONFIG) | changes
    config.pop("_name_or_path", None)  # a path on someone's computer
    write_whole(folder / CONFIG, json.dumps(config, indent=2).encode())


def save_state(file: Path, step: int, parameters: dict[str, Any], optimizer: Any, scaler: Any) -> None:
    """All that `step` finished steps have changed."""
    tensors = {
        f"{part}/{name}": each.detach()
        for name, parameter in parameters.items()
        for part, each in {"weight": parameter, **optimizer.state[parameter]}.items()
    }
    _save(file, tensors, {"progress": json.dumps({"step": step, "scaler": scaler.state_dict() if scaler else None})})


def load_state(file: Path, parameters: dict[str, Any], optimizer: Any, scaler: Any) -> int:
    """Returns the number of finished steps."""
    with reading(file, "a training state"), safe_open(file, "pt") as tensors, torch.no_grad():
        progress, stored = json.loads(tensors.metadata()["progress"]), set(tensors.keys())
        moments = {}
        for number, (name, parameter) in enumerate(parameters.items()):
            # Half precision skips its first steps while it finds a loss scale, which leaves no moments.
            parts = ("weight", "exp_avg", "exp_avg_sq", "step") if f"step/{name}" in stored else ("weight",)
            state = {part: tensors.get_tensor(f"{part}/{name}").clone() for part in parts}
            if any(each.shape != (() if part == "step" else parameter.shape) for part, each in state.items()):
                raise UserError(f"{file}: its {name} is of another size than the model's.")
            parameter.copy_(state.pop("weight"))
            moments[number] = state
        optimizer.load_state_dict({**optimizer.state_dict(), "state": {k: each for k, each in moments.items() if each}})
        if scaler and progress["scaler"]:
            scaler.load_state_dict(progress["scaler"])
        return int(progress["step"])


def _save(file: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    with replacing(file) as partial:
        # safetensors writes by way of a temporary file, which only its owner may read and which a kill leaves behind.
        for stale in file.parent.glob(TEMPORARY):
            stale.unlink()
        partial.touch()
        usual = partial.stat().st_mode
        try:
            save_file(tensors, partial, metadata)
        except SafetensorError as error:
            raise OSError(str(error)) from error
        partial.chmod(usual)
