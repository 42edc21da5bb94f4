"""PI and PID settings for any model."""

from priorid.control.tuning.forms import PID
from priorid.control.tuning.result import LoopTuning, Tuning
from priorid.control.tuning.tune import tune_pid

__all__ = ["PID", "LoopTuning", "Tuning", "tune_pid"]
