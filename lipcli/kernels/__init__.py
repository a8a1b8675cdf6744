"""A kernel: its value, its law of (w, b) and its exact constant."""

import importlib
import pkgutil

# Importing a module is all it takes for its kernels and activations to be known by name.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
