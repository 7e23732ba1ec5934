"""What is measured only on a CUDA card."""

from dataclasses import replace
from pathlib import Path

from timing.workers.clock import seconds


def has_kernels() -> bool:
    from pantheon360.kernels.backend import CPU, best_backend

    return best_backend() is not CPU


def has_torch() -> bool:
    import torch

    return torch.cuda.is_available()


def window(folder: str, free: float, compiled: bool) -> dict[str, float]:
    """The second of two windows with default sampling, planned for `free` bytes; and the most that torch reserved."""
    import torch

    from pantheon360.diffusion.approximations import SHORTCUTS
    from pantheon360.diffusion.budget import fit
    from pantheon360.diffusion.checkpoint import open_checkpoint
    from pantheon360.diffusion.painter import Painter
    from pantheon360.events import SILENT
    from timing.workers.diffusion import window_guides

    painter = Painter(open_checkpoint(Path(folder)), 0, SILENT, SHORTCUTS["default"], compiled)
    painter.budget = fit(painter.sizes, painter.settings, replace(painter.device, free=min(free, painter.device.free)))
    # torch's allocator gives back what it has spare only when memory runs short.
    torch.cuda.set_per_process_memory_fraction(min(1.0, free / torch.cuda.mem_get_info()[1]))
    guides = window_guides(painter.settings.width)
    painter.paint(guides, False, 0)
    return {"seconds": seconds(lambda: painter.paint(guides, False, 1)), "bytes": torch.cuda.max_memory_reserved()}
