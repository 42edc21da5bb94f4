"""Units in headings and in rows of their own."""

import re
from collections.abc import Sequence

from priorid.data.reading.cells import Kind, kind

BRACKETED = re.compile(r"[(\[]([^(\[]*)[)\]]$")
SECONDS = {
    "ns|nanoseconds": 1e-9,
    "[uµμ]s|micros(econds)?": 1e-6,
    "ms(ec)?|millis(econds)?": 1e-3,
    "s|sec(ond)?s?": 1.0,
    "min(ute)?s?": 60.0,
    "h|hrs?|hours?": 3600.0,
    "d|days?": 86400.0,
}
TIME_UNITS = "|".join(SECONDS)
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°/²³^].*|-|deg.*|units?|sec(ond)?s?|min|h|rpm|psi[ag]?|ppm|rad|volts?|amps?"
    r"|newtons?|lbs?|gpm|ohms?|[kmcuµμn]?([smgvawnlkjω]|pa|hz|bar[ag]?|nm|wh)|[cf]",
    re.IGNORECASE,
)


def seconds_in(unit: str) -> float | None:
    """The seconds in a unit of time, or None for any other word."""
    word = unit.strip().lower()
    return next((size for name, size in SECONDS.items() if re.fullmatch(name, word)), None)


def is_unit(word: str) -> bool:
    """Whether ``word`` is spelled like a unit."""
    return bool(_UNIT.fullmatch(word))


def is_units(row: Sequence[str]) -> bool:
    """Whether most words in ``row`` are units."""
    words = [cell for cell in row if cell and kind(cell) != Kind.VALUE]
    return 2 * sum(is_unit(without_unit(word) or "-") for word in words) > len(words)


def without_unit(heading: str) -> str:
    """``heading`` less the brackets at its end."""
    return re.sub(r"(?:[(\[][^(\[]*[)\]] ?){1,2}$", "", heading).strip()


def heading_unit(heading: str) -> str:
    """The unit in ``level [m]`` or ``level (m)``. ``x[2]`` and ``CO(GT)`` have none."""
    square = [unit for unit in re.findall(r"\[([^\[\]]*)\]", heading) if not unit.isdigit()]
    curved = filter(is_unit, re.findall(r"\(([^()]*)\)$", heading))
    return cell_unit(square[-1] if square else next(curved, ""))


def cell_unit(cell: str) -> str:
    """The unit that a cell states, without brackets or a remark, as in ``V (Voltage)``."""
    unit = re.sub(r"^[(\[](.*)[)\]]$| \(\w+\)$", r"\1", cell.strip())
    return unit if kind(unit) == Kind.TEXT else ""
