"""The buttons that install things."""

import bpy

from ..cache import building
from ..engine import install, neural
from ..engine.jobs import Job
from .base import Irreversible, JobAction, hidden_text


class PANTHEON360_OT_install_engine(JobAction):
    """Download the engine's libraries into a folder of their own, which takes about 1 GB. Blender is not changed"""

    bl_idname, bl_label = "pantheon360.install_engine", "Install Engine"

    def job(self, context: bpy.types.Context) -> Job[None]:
        return install.install_engine()


class PANTHEON360_OT_install_cuda(JobAction):
    """Add NVIDIA's libraries to the engine, so that it measures depth and renders on the GPU"""

    bl_idname, bl_label = "pantheon360.install_cuda", "Use the NVIDIA GPU"

    def job(self, context: bpy.types.Context) -> Job[None]:
        return install.install_cuda()


class PANTHEON360_OT_check_computer(JobAction):
    """See which models this computer can run. Downloads nothing"""

    bl_idname, bl_label = "pantheon360.check_computer", "Check This Computer"

    def job(self, context: bpy.types.Context) -> Job[None]:
        return neural.check_computer()


class PANTHEON360_OT_install_neural(JobAction):
    """Add PyTorch, in the build that fits this computer, to the engine. For an NVIDIA GPU that is several GB"""

    bl_idname, bl_label = "pantheon360.install_neural", "Install Neural Libraries"

    def job(self, context: bpy.types.Context) -> Job[None]:
        return neural.install_libraries()


class PANTHEON360_OT_download_model(JobAction):
    """Download this model under the licence shown. A download that was cut short continues"""

    bl_idname, bl_label = "pantheon360.download_model", "Download"

    model: hidden_text()

    def job(self, context: bpy.types.Context) -> Job[None]:
        return neural.download_model(self.model)


class PANTHEON360_OT_remove_model(Irreversible):
    """Delete this model's files"""

    bl_idname, bl_label = "pantheon360.remove_model", "Remove"

    model: hidden_text()

    def job(self, context: bpy.types.Context) -> Job[None]:
        return neural.remove_model(self.model)


class PANTHEON360_OT_discard_invented(Irreversible):
    """Delete from the cache what diffusion has invented, so that another seed or model starts afresh"""

    bl_idname, bl_label, needs_cache = "pantheon360.discard_invented", "Discard Invented Views", True

    def job(self, context: bpy.types.Context) -> Job[None]:
        return building.discard_invented(context.scene)


CLASSES = (
    PANTHEON360_OT_install_engine,
    PANTHEON360_OT_install_cuda,
    PANTHEON360_OT_check_computer,
    PANTHEON360_OT_install_neural,
    PANTHEON360_OT_download_model,
    PANTHEON360_OT_remove_model,
    PANTHEON360_OT_discard_invented,
)
