"""Pi3 (Wang et al., 2025), and the paper's reconstructor built on it."""

from pantheon360.reconstruct.pi3.model import Pi3

__all__ = ["Pi3"]
