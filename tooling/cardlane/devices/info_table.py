"""Read the tables that `npu-smi info` prints.

Drivers differ in their widths and columns, so values are found under their headers, cell by cell. Each chip takes
two rows, as the header does. A table of processes may follow.
"""

import dataclasses
import re
from collections.abc import Callable, Sequence

from cardlane.devices.cards import Card, family_of

NO_CARDS = "There is no NPU card on this server"
ROWS_PER_CHIP = 2
MEGABYTES_BY_UNIT = {"mb": 1, "mib": 1, "gb": 1024, "gib": 1024}
NUMBER = re.compile(r"-?[0-9]{1,10}")

# A heading may have spaces of its own, so it ends at a wider gap or after its unit.
_HEADING_GAP = re.compile(r"\s{2,}(?![\s(])|(?<=\))\s*")
# One word, or a pair such as `3400 / 65536`.
_VALUE = re.compile(r"[^\s/]+\s*/\s*[^\s/]+|\S+")
_MEMORY = re.compile(r"(?P<used>[0-9]{1,10}|NA)\s*/\s*(?P<total>[0-9]{1,10}|NA)")

# The texts between the bars of one line. One cell may have several columns.
Row = Sequence[str]
# Values by their headings.
Fields = dict[str, str]
# Process ids by NPU id and chip id. The chip id is None where the table has no such column.
PidsByChip = dict[tuple[int, int | None], list[int]]


class TableError(ValueError):
    """npu-smi's output isn't what it should be. The text completes "its output can't be read: ..."."""


def read_info_table(text: str) -> list[Card]:
    """Return the chips in printed order, each with its position as its id."""
    rows = [_split_cells(line) for line in text.splitlines() if line.lstrip().startswith("|")]
    header_start = _find_row(rows, _is_chip_header)
    if header_start == len(rows):
        if NO_CARDS in text:
            return []
        raise TableError("it has no table with a Health column")
    body_start = header_start + ROWS_PER_CHIP
    processes_start = _find_row(rows, _is_process_header)

    cards = _read_chips(rows[header_start:body_start], rows[body_start:processes_start])
    pids = _read_pids(rows[processes_start:])
    cards = [_with_pids(card, pids) for card in cards]
    chips = [(card.npu_id, card.chip_id) for card in cards if card.npu_id >= 0]
    if len(set(chips)) < len(chips):
        raise TableError("it lists a chip twice")
    return cards


def _find_row(rows: Sequence[Row], matches: Callable[[Row], bool]) -> int:
    """Return the index of the first row that matches, or the number of rows if none does."""
    for index, row in enumerate(rows):
        if matches(row):
            return index
    return len(rows)


def _is_chip_header(row: Row) -> bool:
    return "health" in " ".join(row).lower().split()


def _is_process_header(row: Row) -> bool:
    return "process id" in _split_headings("  ".join(row))


def _has_chip_column(header: Row) -> bool:
    return any(re.search(r"\bchip\b", cell, re.IGNORECASE) for cell in header)


def _split_cells(line: str) -> Row:
    inside = line.strip().removeprefix("|").removesuffix("|")
    return [cell.strip() for cell in inside.split("|")]


def _split_headings(cell: str) -> list[str]:
    """Return a cell's headings in lower case and without their units, so `HBM-Usage (MB)` is `hbm-usage`."""
    return [heading.lower().partition("(")[0].strip() for heading in _HEADING_GAP.split(cell) if heading]


def _read_fields(header: Row, row: Row) -> Fields:
    if len(header) != len(row):
        raise TableError(f"this row doesn't fit its header: {' | '.join(row)}")
    fields: Fields = {}
    for heading_cell, value_cell in zip(header, row, strict=True):
        fields.update(_read_cell(heading_cell, value_cell))
    return fields


def _read_cell(heading_cell: str, value_cell: str) -> Fields:
    """Pair a cell's values with their headings. A cell in which they don't pair up gives nothing."""
    headings = _split_headings(heading_cell)
    values = _VALUE.findall(value_cell)
    # Where the gaps have been squeezed, each word is a heading.
    words = " ".join(headings).split()
    if len(words) == len(values) or headings == ["npu name"]:
        headings = words
    # A name may have spaces, as in `Ascend 910B3`.
    if headings[-1:] == ["name"] and len(values) > len(headings):
        name_start = len(headings) - 1
        values = [*values[:name_start], " ".join(values[name_start:])]
    if len(values) != len(headings):
        return {}
    return dict(zip(headings, values, strict=True))


def _read_number(fields: Fields, row: Row, *headings: str) -> int:
    """Return the number under the first of these headings that the table has."""
    value = next((fields[heading] for heading in headings if heading in fields), "")
    if not NUMBER.fullmatch(value):
        raise TableError(f"this row has no number under {headings[0]!r}: {' | '.join(row)}")
    return int(value)


def _read_chips(header: Sequence[Row], body: Sequence[Row]) -> list[Card]:
    if not body:
        raise TableError("its table lists no chip")
    if len(body) % ROWS_PER_CHIP:
        raise TableError("each chip takes two rows, and one row is missing")
    cards: list[Card] = []
    for start in range(0, len(body), ROWS_PER_CHIP):
        cards.append(_read_chip(len(cards), header, body[start : start + ROWS_PER_CHIP]))
    return cards


def _read_chip(position: int, header: Sequence[Row], rows: Sequence[Row]) -> Card:
    first, second = rows
    fields = _read_fields(header[0], first) | _read_fields(header[1], second)
    if "health" not in fields or "name" not in fields:
        raise TableError(f"this row has no name or no health: {' | '.join(first)}")
    used, total = _read_memory(fields, header, second)
    npu_id = _read_number(fields, first, "npu", "npu id")
    chip_id = 0
    if _has_chip_column(header[1]):
        chip_id = _read_number(fields, second, "chip", "chip id")
    bus_id = None
    if ":" in fields.get("bus-id", ""):
        bus_id = fields["bus-id"]
    phy_id = None
    if "phy-id" in fields:
        phy_id = _read_number(fields, second, "phy-id")
    return Card(
        id=position,
        npu_id=npu_id,
        chip_id=chip_id,
        name=fields["name"],
        family=family_of(fields["name"]) or _guess_family(fields),
        health=fields["health"],
        memory_used_mb=used,
        memory_total_mb=total or 0,
        bus_id=bus_id,
        phy_id=phy_id,
    )


def _read_memory(fields: Fields, header: Sequence[Row], row: Row) -> tuple[int | None, int | None]:
    """Return the used and the total memory in MB. Where a chip has HBM, its other memory isn't what tests use."""
    heading = "memory-usage"
    if "hbm-usage" in fields:
        heading = "hbm-usage"
    memory = _MEMORY.fullmatch(fields.get(heading, ""))
    if memory is None:
        raise TableError(f"this row has no memory as 'used / total': {' | '.join(row)}")
    factor = _megabytes_per_unit(header, heading)
    return _to_megabytes(memory["used"], factor), _to_megabytes(memory["total"], factor)


def _megabytes_per_unit(header: Sequence[Row], heading: str) -> int:
    text = " ".join([*header[0], *header[1]]).lower()
    match = re.search(rf"{heading}\s*\((?P<unit>\w*)", text)
    if match is None:
        return 1
    if match["unit"] not in MEGABYTES_BY_UNIT:
        raise TableError(f"its {heading} column has a unit that cardlane doesn't know")
    return MEGABYTES_BY_UNIT[match["unit"]]


def _to_megabytes(value: str, factor: int) -> int | None:
    if value == "NA":
        return None
    return factor * int(value)


def _guess_family(fields: Fields) -> str:
    """Tell the family of an unknown name. npu-smi picks its layout by chip type, and only a 910A has DDR beside HBM."""
    if "phy-id" in fields:
        return "a3"
    if "npu id" in fields and "chip" not in fields:
        return "950"
    if "hbm-usage" in fields and re.search(r"/\s*[1-9]", fields.get("memory-usage", "")):
        return "910a"
    return "unknown"


def _read_pids(rows: Sequence[Row]) -> PidsByChip:
    """Read the table of processes, whose header is the first row."""
    if not rows:
        return {}
    # A process name is free text and may contain a bar, so only the cells up to the pid are read.
    width = 1 + next(index for index, cell in enumerate(rows[0]) if "process id" in _split_headings(cell))
    header = rows[0][:width]
    has_chip_column = _has_chip_column(header)
    pids: PidsByChip = {}
    for row in rows[1:]:
        if row[0].lower().startswith("no running process"):
            continue
        fields = _read_fields(header, row[:width])
        npu_id = _read_number(fields, row, "npu", "npu id")
        chip_id = None
        if has_chip_column:
            chip_id = _read_number(fields, row, "chip", "chip id")
        pids.setdefault((npu_id, chip_id), []).append(_read_number(fields, row, "process id"))
    return pids


def _with_pids(card: Card, pids: PidsByChip) -> Card:
    own_pids = pids.get((card.npu_id, card.chip_id)) or pids.get((card.npu_id, None), [])
    return dataclasses.replace(card, pids=tuple(own_pids))
