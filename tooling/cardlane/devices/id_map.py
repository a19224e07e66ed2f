"""Read `npu-smi info -m`, which gives each chip's logic id."""

import dataclasses
import re
from collections.abc import Sequence

from cardlane.devices.cards import Card, family_of
from cardlane.devices.info_table import NUMBER, TableError

LONGEST_HEADER = 1000

# Every heading ends in one of these words, however wide the gap after it is.
_HEADING = re.compile(r"\S.*?\b(?:id|name|type)\b")

# The values of one line by their headings, all in lower case.
Row = dict[str, str]


def with_logic_ids(cards: Sequence[Card], listing: str) -> list[Card]:
    """Return the cards with the ids that the listing gives. If it gives none, they keep the ids that they have."""
    rows = _read_rows(listing)
    if rows is None:
        return list(cards)
    if not rows:
        raise TableError("`npu-smi info -m` has a header, and no row that fits it")
    id_column = _find_id_column(rows)
    if id_column is None:
        return list(cards)

    row_by_chip = {}
    for row in rows:
        if row[id_column].isdecimal():
            row_by_chip[int(row["npu id"]), int(row["chip id"])] = row

    mapped = []
    for card in cards:
        if (card.npu_id, card.chip_id) not in row_by_chip:
            raise TableError(f"`npu-smi info -m` gives no logic id for NPU {card.npu_id}, chip {card.chip_id}")
        row = row_by_chip[card.npu_id, card.chip_id]
        mapped.append(dataclasses.replace(card, id=int(row[id_column]), family=_choose_family(card, row)))
    if len({card.id for card in mapped}) < len(mapped):
        raise TableError("`npu-smi info -m` gives two chips the same logic id")
    return mapped


def _find_id_column(rows: Sequence[Row]) -> str | None:
    if "chip logic id" in rows[0]:
        return "chip logic id"
    # A 950's NPU id is its logic id. Logic ids stay below the count, so larger ones are a host's, in a container.
    if all(int(row["npu id"]) < len(rows) for row in rows):
        return "npu id"
    return None


def _choose_family(card: Card, row: Row) -> str:
    """Use the chip's name in the map only if the table didn't show the family."""
    if card.family != "unknown":
        return card.family
    return family_of(row.get("chip name", "")) or "unknown"


def _read_rows(listing: str) -> list[Row] | None:
    """Return the rows that fit the header, or None if the listing is no id map at all."""
    header: list[str] = []
    rows = []
    for line in listing.lower().splitlines():
        headings = _read_headings(line)
        if "npu id" in headings and "chip id" in headings:
            header = headings
            continue
        # The vendor's prefix is all that puts a space into a value.
        values = line.replace("ascend ", "").split()
        if header and len(values) == len(header):
            row = dict(zip(header, values, strict=True))
            if NUMBER.fullmatch(row["npu id"]) and row["chip id"].isdecimal():
                rows.append(row)
    if not header:
        return None
    return rows


def _read_headings(line: str) -> list[str]:
    """Return the line's headings with one space between their words, so `logic-id` is `logic id`."""
    words = re.sub(r"[-_]", " ", line[:LONGEST_HEADER])
    return [" ".join(heading.split()) for heading in _HEADING.findall(words)]
