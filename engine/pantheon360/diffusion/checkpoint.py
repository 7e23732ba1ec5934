"""Finding a checkpoint's folders and settings. Nothing here loads a network, or needs torch."""

from dataclasses import dataclass
from pathlib import Path

from pantheon360.choices import CheckpointKind
from pantheon360.diffusion.settings import ARGUS, STOCK, Settings
from pantheon360.errors import UserError
from pantheon360.files import write_whole
from pantheon360.media import transforms
from pantheon360.neural.catalogue import SVD, SVD_BASE, models_folder, require_libraries

SETTINGS_FILE = "pantheon360.json"
PIPELINE_FILE = "model_index.json"
RUN_FILE, LATEST = "training.json", "latest"  # a training run's record, and its last save
TRAINED_TITLE = "a trained Pantheon360 checkpoint"
KINDS = {"argus": ("Argus", ARGUS), "svd": ("stock SVD, steered", STOCK)}


@dataclass(frozen=True)
class Checkpoint:
    title: str
    settings: Settings
    unet: Path  # each a folder in diffusers' or transformers' layout
    vae: Path
    clip: Path


def write_settings(folder: Path, settings: Settings) -> None:
    """With a UNet saved into `folder`/unet, this makes `folder` a trained checkpoint."""
    write_whole(folder / SETTINGS_FILE, settings.model_dump_json(indent=2).encode())


def installed_checkpoint() -> tuple[Path, CheckpointKind] | None:
    """The best one in the models folder: a trained one, Argus, or stock SVD."""
    trained = models_folder() / "pantheon360"
    return (trained, "auto") if (trained / SETTINGS_FILE).is_file() else _installed_base()


def open_base(folder: Path | None) -> Checkpoint:
    """To train from. Argus and SVD differ in nothing that training keeps, so they need no telling apart."""
    if folder is None:
        return open_checkpoint(*(_installed_base() or (SVD.require(), "svd")))
    return open_checkpoint(folder, "auto" if (folder / SETTINGS_FILE).exists() else "argus")


def _installed_base() -> tuple[Path, CheckpointKind] | None:
    argus = models_folder() / "argus"
    if (argus / "unet").is_dir():
        return argus, "argus"
    return (SVD.folder, "svd") if SVD.installed else None


def open_checkpoint(folder: Path | None = None, kind: CheckpointKind = "auto") -> Checkpoint:
    require_libraries()
    if folder is None:
        folder, found = installed_checkpoint() or (SVD.require(), "svd")
        if kind not in ("auto", found):
            raise UserError(f"--checkpoint-kind {kind} describes a folder; name it with --checkpoint.")
        kind = found
    if (folder / RUN_FILE).exists() and not any((folder / "unet").glob("*.safetensors")):
        raise UserError(f"{folder}: its training has not finished. The last save, if any, is {folder / LATEST}.")
    if not (folder / "unet").is_dir():
        raise UserError(f"{folder}: is not a checkpoint, which has a `unet` folder in diffusers' layout.")
    if kind == "auto" and (file := folder / SETTINGS_FILE).exists():
        title, settings = TRAINED_TITLE, transforms.parse(file, transforms.read_json(file), Settings)
    else:
        title, settings = KINDS[_kind_of(folder) if kind == "auto" else kind]
    vae, clip = (
        folder / part if (folder / part).is_dir() else SVD_BASE.require() / part for part in ("vae", "image_encoder")
    )
    return Checkpoint(title, settings, folder / "unet", vae, clip)


def _kind_of(folder: Path) -> str:
    if folder.resolve() == SVD.folder.resolve():
        return "svd"
    if (folder / PIPELINE_FILE).exists() or (folder / "vae").exists():
        # The two have the same tensors, and either gives poor frames under the other's conditioning.
        raise UserError(f"{folder}: could be Argus or stock SVD. Say which with --checkpoint-kind argus or svd.")
    return "argus"
