"""Opening a saved model without running a stranger's code by accident."""

import zipfile
from pathlib import Path
from typing import Any

from lipcli.core.errors import InputError

PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")

_INERT_TYPES = (
    "sklearn.gaussian_process.kernels.",
    "sklearn.neural_network._stochastic_optimizers.",
    "sklearn.linear_model._sgd_fast.",
    "sklearn._loss.",
    "scipy.sparse._",
    "numpy.dtype",
)
"""Parts of supported models that skops does not trust by default. They hold only numbers."""


def load_skops(path: Path, trust: bool) -> Any:
    import skops.io

    try:
        unknown = skops.io.get_untrusted_types(file=path)
        foreign = [name for name in unknown if not name.startswith(_INERT_TYPES) or "@" in name]
        if trust or not foreign:
            return skops.io.load(path, trusted=unknown)
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, AttributeError, ImportError) as error:
        raise InputError(f"{path}: not a readable .skops file ({error})") from None
    raise InputError(f"{path}: holds {', '.join(foreign)}, which lipcli does not support and did not load")


def load_pickle(path: Path) -> Any:
    import joblib

    try:
        return joblib.load(path)
    except Exception as error:  # Unpickling can raise anything.
        raise InputError(f"{path}: not a readable pickle ({error!r})") from None
