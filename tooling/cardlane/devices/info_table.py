"""Read the tables that `npu-smi info` prints.

Drivers differ in their widths and columns, so values are found under their headers, cell by cell. Each chip takes
two rows, as the header does. A table of processes may follow.
"""

import dataclasses
import re
from collections.abc import Sequence

from cardlane.devices.cards import Card, family_of

NO_CARDS = "There is no NPU card on this server"

Row = Sequence[str]
Fields = dict[str, str]

# A heading may have spaces of its own, so it ends at a wider gap or after its unit.
_HEADING_GAP = re.compile(r"\s{2,}(?![\s(])|(?<=\))\s*")
MEGABYTES_BY_UNIT = {"mb": 1, "mib": 1, "gb": 1024, "gib": 1024}
_VALUE = re.compile(r"[^\s/]+\s*/\s*[^\s/]+|\S+")
_NUMBER = re.compile(r"-?[0-9]{1,10}")


class TableError(ValueError):
    """npu-smi's output isn't what it should be. The text completes "its output can't be read: ..."."""


def read_info_table(text: str) -> list[Card]:
    """The chips in printed order, each with its position as its id."""
    rows = [_cells(line) for line in text.splitlines() if line.lstrip().startswith("|")]
    header_at = next((at for at, row in enumerate(rows) if "health" in " ".join(row).lower().split()), None)
    if header_at is None:
        if NO_CARDS in text:
            return []
        raise TableError("it holds no table with a Health column")
    processes_at = next((at for at, row in enumerate(rows) if "process id" in _headings("  ".join(row))), len(rows))
    header, body = rows[header_at : header_at + 2], rows[header_at + 2 : processes_at]
    if not body:
        raise TableError("its table lists no chip")
    if len(body) % 2:
        raise TableError("each chip takes two rows, and one is missing")
    cards = [_card(at // 2, header, body[at : at + 2]) for at in range(0, len(body), 2)]
    pids = _pids(rows[processes_at:])
    cards = [dataclasses.replace(card, pids=_pids_of(card, pids)) for card in cards]
    places = [(card.npu_id, card.chip_id) for card in cards if card.npu_id >= 0]
    if len(set(places)) < len(places):
        raise TableError("it lists a chip twice")
    return cards


def _cells(line: str) -> Row:
    return [cell.strip() for cell in line.strip().removeprefix("|").removesuffix("|").split("|")]


def _headings(cell: str) -> list[str]:
    """Without their units, so `HBM-Usage (MB)` is `hbm-usage`."""
    return [heading.lower().partition("(")[0].strip() for heading in _HEADING_GAP.split(cell) if heading]


def _fields(header: Row, row: Row) -> Fields:
    if len(header) != len(row):
        raise TableError(f"this row doesn't fit its header: {' | '.join(row)}")
    fields: Fields = {}
    for heading_cell, value_cell in zip(header, row, strict=True):
        headings, values = _headings(heading_cell), _VALUE.findall(value_cell)
        # Where the gaps have been squeezed, each word is a heading.
        if len(words := " ".join(headings).split()) == len(values) or headings == ["npu name"]:
            headings = words
        if headings[-1:] == ["name"] and len(values) > len(headings):
            values[len(headings) - 1 :] = [" ".join(values[len(headings) - 1 :])]
        if len(values) == len(headings):
            fields.update(zip(headings, values, strict=True))
    return fields


def _number(fields: Fields, row: Row, *headings: str) -> int:
    value = next((fields[heading] for heading in headings if heading in fields), "")
    if not _NUMBER.fullmatch(value):
        raise TableError(f"this row has no number under {headings[0]!r}: {' | '.join(row)}")
    return int(value)


def _card(position: int, header: Sequence[Row], rows: Sequence[Row]) -> Card:
    first, second = rows
    fields = _fields(header[0], first) | _fields(header[1], second)
    if "health" not in fields or "name" not in fields:
        raise TableError(f"this row has no name or no health: {' | '.join(first)}")
    used, total = _memory(fields, header, second)
    return Card(
        id=position,
        npu_id=_number(fields, first, "npu", "npu id"),
        chip_id=_number(fields, second, "chip", "chip id") if _has_chip(header[1]) else 0,
        name=fields["name"],
        family=family_of(fields["name"]) or _family_by_layout(fields),
        health=fields["health"],
        memory_used_mb=used,
        memory_total_mb=total,
        bus_id=fields["bus-id"] if ":" in fields.get("bus-id", "") else None,
        phy_id=_number(fields, second, "phy-id") if "phy-id" in fields else None,
    )


def _has_chip(header: Row) -> bool:
    return any(re.search(r"\bchip\b", cell, re.IGNORECASE) for cell in header)


def _memory(fields: Fields, header: Sequence[Row], row: Row) -> tuple[int | None, int]:
    """Used and total, in MB. Where a chip has HBM, its other memory isn't what tests use."""
    heading = "hbm-usage" if "hbm-usage" in fields else "memory-usage"
    if not (pair := re.fullmatch(r"([0-9]{1,10}|NA)\s*/\s*([0-9]{1,10}|NA)", fields.get(heading, ""))):
        raise TableError(f"this row has no memory as 'used / total': {' | '.join(row)}")
    unit = re.search(rf"{heading}\s*\((\w*)", " ".join([*header[0], *header[1]]).lower())
    if (factor := MEGABYTES_BY_UNIT.get(unit[1] if unit else "mb")) is None:
        raise TableError(f"its {heading} column has a unit that we don't know")
    used, total = (None if value == "NA" else factor * int(value) for value in pair.groups())
    return used, total or 0


def _family_by_layout(fields: Fields) -> str:
    """For a name that we don't know. npu-smi picks its layout by chip type, and only a 910A has DDR beside HBM."""
    if "phy-id" in fields:
        return "a3"
    if "npu id" in fields and "chip" not in fields:
        return "950"
    if "hbm-usage" in fields and re.search(r"/\s*[1-9]", fields.get("memory-usage", "")):
        return "910a"
    return "unknown"


def _pids(rows: Sequence[Row]) -> dict[tuple[int, int | None], list[int]]:
    """By NPU id and chip; the chip is None where the table has no such column."""
    pids: dict[tuple[int, int | None], list[int]] = {}
    if not rows:
        return pids
    header = rows[0]
    # A process name is free text and may hold a bar, so only the cells up to the pid are read.
    width = 1 + next(at for at, cell in enumerate(header) if "process id" in _headings(cell))
    has_chip = _has_chip(header[:width])
    for row in rows[1:]:
        if row[0].lower().startswith("no running process"):
            continue
        fields = _fields(header[:width], row[:width])
        place = (_number(fields, row, "npu", "npu id"), _number(fields, row, "chip", "chip id") if has_chip else None)
        pids.setdefault(place, []).append(_number(fields, row, "process id"))
    return pids


def _pids_of(card: Card, pids: dict[tuple[int, int | None], list[int]]) -> tuple[int, ...]:
    return tuple(pids.get((card.npu_id, card.chip_id)) or pids.get((card.npu_id, None), ()))
