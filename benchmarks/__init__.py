"""lipcli beside fair baselines, in one run. `make bench ARGS=figure` runs one group."""

import os

# Before NumPy loads: every comparison is on one thread.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
