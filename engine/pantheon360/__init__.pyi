from pantheon360.cache.store import load_cache
from pantheon360.errors import UserError
from pantheon360.events import Reporter
from pantheon360.export.settings import MeshSettings
from pantheon360.jobs.compiling import compile_kernels
from pantheon360.jobs.dataset import make_dataset
from pantheon360.jobs.doctor import diagnose
from pantheon360.jobs.encode import encode
from pantheon360.jobs.evaluate import Experiment, evaluate, evaluate_dataset
from pantheon360.jobs.export import export_cache
from pantheon360.jobs.frames.diffusion import Diffusion
from pantheon360.jobs.frames.edits import Edits
from pantheon360.jobs.frames.output import Output, scaffold
from pantheon360.jobs.generate import discard, generate
from pantheon360.jobs.models import download_model, list_models, remove_model
from pantheon360.jobs.path import make_path
from pantheon360.jobs.reconstruct import DEMO_PHOTOS, Capture, make_cache, make_video
from pantheon360.jobs.stabilize import stabilize
from pantheon360.jobs.tag import tag
from pantheon360.jobs.train import train
from pantheon360.media.camera import Camera
from pantheon360.paths.camera_path import PathRequest
from pantheon360.training.curation import Curation
from pantheon360.training.recipe import Recipe

__version__: str
__all__ = [
    "DEMO_PHOTOS",
    "Camera",
    "Capture",
    "Curation",
    "Diffusion",
    "Edits",
    "Experiment",
    "MeshSettings",
    "Output",
    "PathRequest",
    "Recipe",
    "Reporter",
    "UserError",
    "compile_kernels",
    "diagnose",
    "discard",
    "download_model",
    "encode",
    "evaluate",
    "evaluate_dataset",
    "export_cache",
    "generate",
    "list_models",
    "load_cache",
    "make_cache",
    "make_dataset",
    "make_path",
    "make_video",
    "remove_model",
    "scaffold",
    "stabilize",
    "tag",
    "train",
]
