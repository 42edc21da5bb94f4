"""The flags with which a historian marks the values that it does not trust."""

import re
import unicodedata
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from priorid.data.reading.cells import STATUS
from priorid.data.reading.columns import Column

_HEADING = re.compile(r".*quality(code|flag)?|qual|status(code)?|valid(ity)?|(is)?good|flags?")
_BAD = re.compile(rf"{STATUS}|(bad|uncertain|error|fault).*|false|no|suspect|stale|doubtful")
_GOOD = re.compile(r"good.*|ok|true|yes|valid|normal")
_OPC_GOOD = 0xC0  # Both bits are set in OPC DA's good codes, such as 192 and 216.


def is_quality(column: Column) -> bool:
    """Whether the heading is that of quality flags."""
    return bool(_HEADING.fullmatch(re.sub(r"\d+$", "", column.word)))


def without_bad(column: Column, quality: Column, notes: list[str]) -> Column:
    """``column`` with no value where ``quality`` is bad."""
    counted = pc.value_counts(quality.cells.drop_null()).to_pylist()
    flags = [entry["values"] for entry in sorted(counted, key=lambda entry: -entry["counts"])]
    words = {flag: _word(flag) for flag in flags}
    words = {flag: word for flag, word in words.items() if word not in ("", "nan")}
    bad = _bad_words(list(dict.fromkeys(words.values())), quality.word)
    if not bad:
        return column
    notes.append(f"Values whose {quality.name!r} is one of {bad[:9]} were taken as missing.")
    found = pa.array([flag for flag in words if words[flag] in bad], quality.cells.type)
    is_bad = np.asarray(pc.is_in(quality.cells, found))
    # if_else garbles a slice of text in older versions of Arrow.
    return replace(column, cells=column.cells.take(pa.array(np.arange(len(is_bad)), mask=is_bad)))


def _word(flag: object) -> str:
    return re.sub(r"\.0?$", "", unicodedata.normalize("NFKC", str(flag)).strip().lower())


def _bad_words(words: list[str], heading: str) -> list[str]:
    """Those of the flags, commonest first, that are bad. Makers differ in the code for good."""
    codes = {word: int(word, 0) for word in words if re.fullmatch(r"0|-?[1-9]\d*|0x[\da-f]+", word)}
    good = [word for word, code in codes.items() if 0 < code < 1024 and ~code & _OPC_GOOD == 0]
    if re.fullmatch(r"valid(ity)?|(is)?good", heading):
        good = ["1"]
    good = good or list(codes)[:1]
    usual = next((word for word in words if not _BAD.fullmatch(word)), None)

    def is_bad(word: str) -> bool:
        if word in codes:
            return word not in good
        is_unusual = "qual" in heading and word != usual and not _GOOD.fullmatch(word)
        return is_unusual or bool(_BAD.fullmatch(word))  # A status may also be a mode or an alarm.

    return list(filter(is_bad, words))
