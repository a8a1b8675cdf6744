"""Lipschitz constants of kernel feature maps, random features and fitted kernel models."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from lipcli.api.certify import Certificate as Certificate
    from lipcli.api.certify import certify as certify
    from lipcli.api.draw import draw as draw
    from lipcli.api.exact import exact as exact
    from lipcli.api.plot import plot as plot
    from lipcli.api.sweep import DryRun as DryRun
    from lipcli.api.sweep import dry_run as dry_run
    from lipcli.api.sweep import sweep as sweep
    from lipcli.api.width import width as width
    from lipcli.core.errors import InputError as InputError
    from lipcli.core.errors import LipcliError as LipcliError
    from lipcli.core.errors import UnknownConstant as UnknownConstant
    from lipcli.core.streams import Streams as Streams
    from lipcli.kernels.activation import Activation as Activation
    from lipcli.kernels.kernel import Exact as Exact
    from lipcli.kernels.kernel import Kernel as Kernel
    from lipcli.kernels.network import Network as Network
    from lipcli.kernels.network import Relu as Relu
    from lipcli.kernels.radial import Gaussian as Gaussian
    from lipcli.kernels.radial import Laplace as Laplace
    from lipcli.kernels.radial import Matern as Matern
    from lipcli.kernels.radial import RationalQuadratic as RationalQuadratic
    from lipcli.kernels.shift_invariant import ShiftInvariant as ShiftInvariant
    from lipcli.kernels.wiener import Wiener as Wiener
    from lipcli.slope.feature_map import FeatureMap as FeatureMap
    from lipcli.study.results import Sweep as Sweep
    from lipcli.study.results import SweepFailed as SweepFailed
    from lipcli.study.width import Width as Width

# Loaded on first use, so that `lipcli exact` starts without Numba or Matplotlib.
_EXPORTS = {
    "api.certify": "Certificate certify",
    "api.draw": "draw",
    "api.exact": "exact",
    "api.plot": "plot",
    "api.sweep": "DryRun dry_run sweep",
    "api.width": "width",
    "core.errors": "InputError LipcliError UnknownConstant",
    "core.streams": "Streams",
    "kernels.activation": "Activation",
    "kernels.kernel": "Exact Kernel",
    "kernels.network": "Network Relu",
    "kernels.radial": "Gaussian Laplace Matern RationalQuadratic",
    "kernels.shift_invariant": "ShiftInvariant",
    "kernels.wiener": "Wiener",
    "slope.feature_map": "FeatureMap",
    "study.results": "Sweep SweepFailed",
    "study.width": "Width",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lipcli' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lipcli.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
