"""Finding a checkpoint's folders and settings. Nothing here loads a network, or needs torch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pantheon360.choices import CheckpointKind
from pantheon360.diffusion.settings import ARGUS, STOCK, Settings
from pantheon360.errors import UserError
from pantheon360.files import write_whole
from pantheon360.media import transforms
from pantheon360.neural.catalogue import SVD, SVD_BASE, models_folder, require_libraries

SETTINGS_FILE = "pantheon360.json"
RUN_FILE, LATEST = "training.json", "latest"  # a training run's record, and its last save
KINDS = {
    "single": ("a single-anchor checkpoint", Settings()),
    "dual": ("a dual-anchor checkpoint", Settings(anchors=2)),
    "argus": ("Argus", ARGUS),
    "svd": ("stock SVD, steered", STOCK),
}
TRAINED_KINDS = ("single", "dual")  # by their number of anchors; also the subfolders of a folder that holds both
INSTALLED_AS = {"single": "pantheon360", "dual": "pantheon360", "argus": "argus", "svd": SVD.name}


@dataclass(frozen=True)
class Checkpoint:
    kind: str  # a key of KINDS
    settings: Settings
    unet: Path  # each a folder in diffusers' or transformers' layout
    vae: Path
    clip: Path
    dual: "Checkpoint | None" = None  # paints the windows that end on an anchor

    @property
    def title(self) -> str:
        return "a single-anchor and a dual-anchor checkpoint" if self.dual else KINDS[self.kind][0]

    @property
    def models(self) -> list["Checkpoint"]:
        return [self, self.dual] if self.dual else [self]

    def with_settings(self, **changes: Any) -> "Checkpoint":
        dual = self.dual.with_settings(**changes) if self.dual else None
        return replace(self, settings=self.settings.model_copy(update=changes), dual=dual)


def write_settings(folder: Path, settings: Settings) -> None:
    """With a UNet saved into `folder`/unet, this makes `folder` a trained checkpoint."""
    write_whole(folder / SETTINGS_FILE, settings.model_dump_json(indent=2).encode())


def store_guidance(checkpoint: Checkpoint, scale: float) -> None:
    """Make `scale` the default of a trained `checkpoint`, whose other stored settings stay."""
    for model in checkpoint.models:
        folder = model.unet.parent
        write_settings(folder, _open_one(folder, model.kind).with_settings(guidance=(scale, scale)).settings)


def installed_trained() -> Path | None:
    """The models folder's checkpoint that was trained for this job. No other runs without being chosen."""
    folder = models_folder() / INSTALLED_AS["single"]
    return folder if folder.is_dir() else None


def installed_checkpoint() -> Path | None:
    """The best one in the models folder: a trained one, Argus, or stock SVD."""
    return installed_trained() or _installed_base()


def _installed_base() -> Path | None:
    argus = models_folder() / INSTALLED_AS["argus"]
    return argus if argus.is_dir() else SVD.folder if SVD.installed else None


def open_base(folder: Path | None) -> Checkpoint:
    """To train from. Bases without settings differ in nothing that training keeps, so they need no telling apart."""
    require_libraries()
    folder = folder or _installed_base() or SVD.require()
    return _open_one(folder, "auto" if (folder / SETTINGS_FILE).exists() else "argus")


def open_checkpoint(folder: Path | None = None, kind: CheckpointKind = "auto") -> Checkpoint:
    """Without a `folder`, the models folder's checkpoint of that `kind`. No other kind ever takes its place."""
    require_libraries()
    if kind != "auto" and kind not in KINDS:
        raise UserError(f"--checkpoint-kind is {kind}; choose auto, {', '.join(KINDS)}.")
    folder = folder or _installed(kind)
    parts = [part for part in TRAINED_KINDS if (folder / part).is_dir()]
    if not parts or (folder / "unet").is_dir():
        return _open_one(folder, kind)
    if kind not in ("auto", *parts):
        raise UserError(f"{folder}: holds {' and '.join(parts)}, but no checkpoint of kind {kind}.")
    first, *rest = (_open_one(folder / part, part) for part in parts if kind in ("auto", part))
    if not rest:
        return first
    single, dual = (each.settings.model_dump(include={"width", "frames", "fps"}) for each in (first, *rest))
    if single != dual:
        raise UserError(
            f"{folder}: one job cannot use both its checkpoints, since single has {single} and dual {dual}."
        )
    return replace(first, dual=rest[0])


def _installed(kind: CheckpointKind) -> Path:
    if kind == "auto":
        return installed_checkpoint() or SVD.require()
    folder = SVD.require() if kind == "svd" else models_folder() / INSTALLED_AS[kind]
    if not folder.is_dir():
        raise UserError(f"{folder}: there is no {kind} checkpoint here. Name its folder with --checkpoint.")
    return folder


def _open_one(folder: Path, kind: str) -> Checkpoint:
    if (folder / RUN_FILE).exists() and not any((folder / "unet").glob("*.safetensors")):
        raise UserError(f"{folder}: its training has not finished. The last save, if any, is {folder / LATEST}.")
    if not (folder / "unet").is_dir():
        raise UserError(f"{folder}: is not a checkpoint, which has a `unet` folder in diffusers' layout.")
    if (file := folder / SETTINGS_FILE).exists():
        settings = transforms.parse(file, transforms.read_json(file), Settings)
        if kind in TRAINED_KINDS and "anchors" not in settings.model_fields_set:
            settings = settings.model_copy(update={"anchors": KINDS[kind][1].anchors})
        found = TRAINED_KINDS[settings.anchors - 1]
        if kind not in ("auto", found):
            raise UserError(f"{file}: describes {KINDS[found][0]}, but one of kind {kind} is wanted.")
    else:
        found = _kind_by_place(folder) if kind == "auto" else kind
        settings = KINDS[found][1]
    vae, clip = (
        folder / part if (folder / part).is_dir() else SVD_BASE.require() / part for part in ("vae", "image_encoder")
    )
    return Checkpoint(found, settings, folder / "unet", vae, clip)


def _kind_by_place(folder: Path) -> str:
    for kind in ("argus", "svd"):
        if folder.resolve() == (models_folder() / INSTALLED_AS[kind]).resolve():
            return kind
    # All four have the same tensors, and each gives poor frames under another's conditioning.
    raise UserError(
        f"{folder}: has no {SETTINGS_FILE}, so it could be any of four models. "
        "Say which with --checkpoint-kind single, dual, argus or svd."
    )
