"""Files in, :class:`Data` out, and the one CSV writer.

1. ``formats`` turns a file into named ``columns``. ``variables`` does so for binary files,
   ``records`` and ``monitor`` for lines from a device, and ``text``, ``splitting``, ``layout`` and
   ``header`` for tables. ``cells``, ``stamps`` and ``units`` say what a cell holds.
2. ``tags`` and ``own_times`` give channels that were logged apart their own times, and apply
   their ``quality`` flags. For all others, ``time_column`` finds the time of the rows.
3. ``assembling`` reads each ``clock``, and puts shared rows on an even ``grid``, or else leaves
   the channels to ``joining``.

``log`` ties these steps together.
"""

from priorid.data.reading.assembling import Log
from priorid.data.reading.log import read, read_log
from priorid.data.reading.options import Options
from priorid.data.reading.writer import write_csv

__all__ = ["Log", "Options", "read", "read_log", "write_csv"]
