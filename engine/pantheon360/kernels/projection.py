"""`sphere.rays_to_pixels` for whole images. Without AVX-512, NumPy's arctangent takes ten times as long."""

from typing import Any

from pantheon360.arrays import Floats
from pantheon360.kernels.jit import HALF, kernel, project


@kernel
def project_rays(rays: Floats, width: Any, height: Any, columns: Floats, rows: Floats) -> None:
    """Fill `columns` and `rows` [N] from flat `rays` [N * 3]. All are float32."""
    for i in range(len(columns)):
        u, v = project((rays[3 * i], rays[3 * i + 1], rays[3 * i + 2]))
        columns[i], rows[i] = u * width - HALF, v * height - HALF
