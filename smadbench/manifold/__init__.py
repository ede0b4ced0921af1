"""The pose manifold of Sardari et al. 2019: normalised poses, and a diffusion map of them."""

from smadbench.manifold.diffusion import DiffusionMap
from smadbench.manifold.model import Manifold
from smadbench.manifold.poses import PoseSpace

__all__ = ["DiffusionMap", "Manifold", "PoseSpace"]
