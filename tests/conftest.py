"""Settings for every test, made before NumPy is imported. Workers and subprocesses inherit them."""

import os

# Each core already has a worker, and BLAS threads that wait for a busy core spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")
