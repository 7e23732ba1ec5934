"""A dataset to a checkpoint."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from pantheon360.diffusion.checkpoint import TRAINED_KINDS, open_base
from pantheon360.diffusion.settings import Settings
from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.training.pairs import open_pairs
from pantheon360.training.recipe import Recipe

DEFAULT_RECIPE = Recipe()


def train(
    dataset: Path,
    output: Path,
    recipe: Recipe = DEFAULT_RECIPE,
    *,
    base: Path | None = None,
    validation: Path | None = None,
    overwrite: bool = False,
    report: Reporter = SILENT,
) -> None:
    """Fine-tune the checkpoint `base` into the folder `output`. None is Argus or else SVD, from the models folder.

    Sample clips paint the first pair of the dataset `validation`, or else of `dataset`.
    """
    pairs = open_pairs(dataset)
    shown = open_pairs(validation)[0] if validation else pairs[0]
    if missing := [name for name in ("tensorboard", "peft")[: 1 + bool(recipe.lora)] if find_spec(name) is None]:
        raise UserError(f"Training needs {missing[0]}. Install Pantheon360 with its `train` extra.")
    checkpoint = open_base(base)
    if checkpoint.unet.resolve().is_relative_to(output.resolve()):
        raise UserError(f"{output}: holds the base checkpoint. Choose another output.")
    inherited = checkpoint.settings if checkpoint.kind in TRAINED_KINDS else Settings()
    if recipe.conditioning == "paper" and inherited.residual:
        raise UserError(f"{base}: was trained with --conditioning residual, and cannot go back to the paper's.")
    if recipe.conditioning == "residual" and not inherited.residual:
        # Guidance would multiply the correction.
        inherited = inherited.model_copy(update={"scaffold": "filled", "guidance": (1.0, 1.0)})
    shape = pairs[0].curation.model_dump(include={"width", "frames", "fps"})
    settings = inherited.model_copy(update={**shape, "anchors": recipe.anchors, "repairs": recipe.misplacing > 0})
    from pantheon360.training.trainer import run_training

    run_training(pairs, shown, replace(checkpoint, settings=settings), output, recipe, overwrite, report)
