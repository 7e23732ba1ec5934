"""Turn a few 360° photos into a 360° video along any camera path."""

import os
import sys
from importlib import import_module
from typing import Any

__version__ = "0.9.0"

# pycolmap's and torch's wheels for macOS each hold a copy of LLVM's OpenMP runtime. The second to start aborts the
# process unless it is told not to, and their worker threads cannot coexist. Our own threads are not OpenMP's.
if sys.platform == "darwin":
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# Loaded on first use, so that importing the package, and with it `--help`, stays quick.
# __init__.pyi names the same for editors and type checkers.
_MODULES = {
    "errors": ["UserError"],
    "events": ["Reporter"],
    "cache.store": ["load_cache"],
    "paths.camera_path": ["PathRequest"],
    "jobs.reconstruct": ["DEMO_PHOTOS", "Capture", "make_cache", "make_video"],
    "jobs.frames.edits": ["Edits"],
    "jobs.frames.output": ["Output", "scaffold"],
    "jobs.frames.diffusion": ["Diffusion"],
    "jobs.generate": ["discard", "generate"],
    "jobs.models": ["download_model", "list_models", "remove_model"],
    "jobs.path": ["make_path"],
    "export.settings": ["MeshSettings"],
    "media.camera": ["Camera"],
    "jobs.export": ["export_cache"],
    "jobs.encode": ["encode"],
    "jobs.tag": ["tag"],
    "jobs.stabilize": ["stabilize"],
    "training.curation": ["Curation"],
    "jobs.dataset": ["make_dataset"],
    "training.recipe": ["Recipe"],
    "jobs.train": ["train"],
    "jobs.evaluate": ["Experiment", "evaluate", "evaluate_dataset"],
    "jobs.compiling": ["compile_kernels"],
    "jobs.doctor": ["diagnose"],
}
__all__ = [name for names in _MODULES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
