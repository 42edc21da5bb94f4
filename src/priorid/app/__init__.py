"""``priorid app``: from a log to a controller, in the browser.

The ``choices`` of the user make a ``script`` of public calls, which the app both runs and shows.
``work`` holds them with the fitted models, and ``saving`` stores that. ``page`` and the ``steps``
draw it with ``widgets`` and ``charts``. ``server`` serves it all behind the ``gate``.
"""
