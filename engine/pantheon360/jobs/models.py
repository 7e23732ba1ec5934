"""The neural stages' weights: what there is, whether it would run here, and getting or removing it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pantheon360.errors import UserError
from pantheon360.events import SILENT, Reporter
from pantheon360.neural import download
from pantheon360.neural.catalogue import MODELS, MONOCULAR, MONOCULAR_MEMORY, PI3, Model, find_model, require_libraries

if TYPE_CHECKING:
    from pantheon360.neural.device import Device


@dataclass(frozen=True)
class Listing:
    name: str
    title: str
    repository: str
    size: int  # bytes
    licence: str
    commercial: bool
    installed: bool
    runs: bool  # on this machine, once it is installed
    verdict: str


def neural_device() -> "Device":
    require_libraries()
    from pantheon360.neural.device import find_device

    return find_device()


def check_fit(model: Model) -> "Device":
    """The device on which `model` would run, or an error that says why it would not. Needs no weights."""
    device = neural_device()
    if model is MONOCULAR:
        device.require(MONOCULAR_MEMORY, model.title)
    elif model is PI3:
        from pantheon360.reconstruct.pi3.memory import group_size

        group_size(device)
    else:
        from pantheon360.diffusion.budget import Sizes, fit
        from pantheon360.diffusion.settings import Settings

        fit(Sizes(), Settings(), device)
    return device


def describe(model: Model) -> Listing:
    try:
        device = check_fit(model)
    except UserError as error:
        runs, verdict = False, str(error)
    else:
        slow = device.kind == "cpu" and model is not MONOCULAR
        runs, verdict = True, f"Runs here ({device}){', but takes hours without a GPU' if slow else ''}."
    facts = model.name, model.title, model.repository, model.size, model.licence, model.commercial
    return Listing(*facts, model.installed, runs, verdict)


def list_models() -> list[Listing]:
    return [describe(model) for model in MODELS.values()]


def download_model(name: str, *, report: Reporter = SILENT) -> None:
    """Fetch a model into the models folder, continuing a download that was cut short."""
    download.download(find_model(name), report)


def remove_model(name: str) -> None:
    download.remove(find_model(name))
