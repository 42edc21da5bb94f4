"""Named parameters, written out as the sums that they are the coefficients of."""

from collections.abc import Mapping

CONSTANT = "constant"


def under(parameters: Mapping[str, float], prefix: str) -> dict[str, float]:
    """The parameters whose names start with ``prefix``, without it."""
    return {
        name.removeprefix(prefix): value
        for name, value in parameters.items()
        if name.startswith(prefix)
    }


def sum_text(parameters: Mapping[str, float], digits: int) -> str:
    """The sum of each value times its name, with the constant last."""
    text = ""
    for name, value in sorted(parameters.items(), key=lambda item: item[0] == CONSTANT):
        factor = "" if name == CONSTANT else f" {name}"
        text += f" {'-' if value < 0 else '+'} {abs(value):.{digits}g}{factor}"
    return ("-" + text[3:] if text.startswith(" -") else text[3:]) or "0"
