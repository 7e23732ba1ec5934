"""Which neural reconstructor `auto` takes. torch is imported only if there are weights for it to run."""

from pantheon360.errors import UserError
from pantheon360.events import Reporter
from pantheon360.neural.catalogue import MONOCULAR, PI3


def best_neural(photo_count: int, report: Reporter) -> str | None:
    """Pi3 for several photos on a CUDA GPU, or else the monocular network; None if neither is ready."""
    for model in (PI3, MONOCULAR) if photo_count > 1 else (MONOCULAR,):
        if not model.installed:
            continue
        try:
            model.require()
            from pantheon360.neural.device import find_device

            device = find_device()
            if model is MONOCULAR:
                return model.name
            from pantheon360.reconstruct.pi3.memory import group_size

            group_size(device)
            if device.kind == "cuda":
                return model.name
            report.note("Not using Pi3, which is slow without a CUDA GPU. `--reconstructor pi3` runs it anyway.")
        except UserError as error:
            report.note(f"Not using {model.title}. {error}")
    return None
