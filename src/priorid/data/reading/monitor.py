"""What a serial monitor adds to a table: the time at which each line came, and messages."""

import re
from collections import Counter

from priorid.data.reading.cells import SAMPLE, Kind, kind
from priorid.data.reading.stamps import is_stamp

RECEIVED = "received"
_STAMPED = re.compile(
    r'\[?(\d[\d:.,/ TZ+-]{3,40}?)(?:\] ?|\s?-> ?| +(?=[>{"]*[A-Za-z_][\w "]*[:=]\s*[-+\d]))'
)


def printed(text: str) -> str:
    """``text`` without the NULs and colour codes that a terminal logs."""
    return re.sub(r"\0|\x1b\[[\d;]*[A-Za-z]", "", text)


def lines_of(raw: bytes) -> list[str]:
    """The lines as they were printed."""
    return [printed(line.decode()) for line in raw.splitlines()]


def typical_lines(raw: bytes) -> list[str]:
    """Enough lines to tell how the file is written, from below any settings at its top."""
    lines = raw[: 1 << 20][-200_000:].splitlines()[-300:]
    return [line for line in lines_of(b"\n".join(lines).decode(errors="ignore").encode()) if line]


def split_stamp(line: str) -> tuple[str, str]:
    """The stamp of ``12:00:01.123 -> 3,4`` or ``[12:00:01] 3,4``, if any, and the rest."""
    found = _STAMPED.match(line)
    return (found[1], line[found.end() :].strip()) if found and is_stamp(found[1]) else ("", line)


def is_stamped(raw: bytes) -> bool:
    """Whether most lines begin with a monitor's stamp."""
    lines = typical_lines(raw)
    return 2 * sum(bool(split_stamp(line)[0]) for line in lines) > len(lines)


def as_table(raw: bytes, notes: list[str]) -> bytes:
    """The same lines with the stamp as a first column, and empty lines in place of messages."""
    lines = [split_stamp(line) for line in lines_of(raw)]
    top = "\n".join(rest for stamp, rest in lines[:SAMPLE] if re.match(r"[-+.\d]", rest))
    marks = Counter(re.findall(r"(?<=\d) *([\t;|]|(?<= )(?=[-+\d]))", top))
    separator = next((m or " " for m, n in marks.most_common(1) if 2 * n > top.count("\n")), ",")
    rows = [rest.split(separator.strip(" ") or None) for _, rest in lines]
    starts = [kind(row[0].strip()) if any(row) else Kind.TEXT for row in rows]
    widths = Counter(len(row) for row, held in zip(rows, starts, strict=True) if held == Kind.VALUE)
    width = max(widths, key=widths.__getitem__, default=0)

    table, messages, has_begun = [], [], False
    for number, ((stamp, rest), row, start) in enumerate(zip(lines, rows, starts, strict=True), 1):
        if stamp and len(row) == width and start != Kind.TEXT:
            has_begun = True
            table.append(f'"{stamp}"{separator}{rest}')
        elif not has_begun and (not stamp or (len(row) == width and _are_names(row))):
            table.append(f"{RECEIVED}{separator}{rest}" if stamp else rest)
        else:
            table.append("")
            messages += [(number, rest)] * bool(rest)
    notes += message_notes(messages)
    return "\n".join(table).encode()


def message_notes(messages: list[tuple[int, str]]) -> list[str]:
    """A note on the lines that were skipped, given with their numbers."""
    return [
        f"Skipped lines that are no samples: {len(messages):,}, such as line {number:,}, "
        f"{text.strip()[:60]!r}."
        for number, text in messages[:1]
    ]


def _are_names(row: list[str]) -> bool:
    return all(kind(cell.strip()) == Kind.TEXT and not cell.endswith(("!", ".")) for cell in row)
