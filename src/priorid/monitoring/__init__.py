"""Whether a plant still behaves as its model says."""

from priorid.monitoring.monitor import Monitor, monitor
from priorid.monitoring.verdict import Change, Verdict

__all__ = ["Change", "Monitor", "Verdict", "monitor"]
