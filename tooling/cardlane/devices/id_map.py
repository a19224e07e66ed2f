"""Read `npu-smi info -m`, which gives each chip's logic id."""

import dataclasses
import re
from collections.abc import Sequence

from cardlane.devices.cards import Card, family_of
from cardlane.devices.info_table import TableError

# Every heading ends in one of these words, however wide the gap after it is.
_HEADING = re.compile(r"\S.*?\b(?:id|name|type)\b")


def with_logic_ids(cards: Sequence[Card], listing: str) -> list[Card]:
    """The cards with the ids that the listing gives. Where it is no id map, they keep the table's order."""
    rows = _rows(listing)
    if rows is None:
        return list(cards)
    if not rows:
        raise TableError("`npu-smi info -m` has a header, and no row that fits it")
    if "chip logic id" in rows[0]:
        id_column = "chip logic id"
    elif all(int(row["npu id"]) < len(rows) for row in rows):
        # A 950's NPU id is its logic id. Logic ids stay below the count, so larger ones are a host's, in a container.
        id_column = "npu id"
    else:
        return list(cards)
    chips = {(int(row["npu id"]), int(row["chip id"])): row for row in rows if row[id_column].isdecimal()}
    mapped = []
    for card in cards:
        if (row := chips.get((card.npu_id, card.chip_id))) is None:
            raise TableError(f"`npu-smi info -m` gives no logic id for NPU {card.npu_id}, chip {card.chip_id}")
        family = family_of(card.name) or _family_in_map(row.get("chip name", ""), card)
        mapped.append(dataclasses.replace(card, id=int(row[id_column]), family=family))
    if len({card.id for card in mapped}) < len(mapped):
        raise TableError("`npu-smi info -m` gives two chips the same logic id")
    return mapped


def _family_in_map(name: str, card: Card) -> str:
    return (family_of(name) or "unknown") if card.family == "unknown" else card.family


def _rows(listing: str) -> list[dict[str, str]] | None:
    """None where the listing is no id map at all."""
    header: list[str] = []
    rows = []
    for line in listing.lower().splitlines():
        headings = [" ".join(heading.split()) for heading in _HEADING.findall(re.sub(r"[-_]", " ", line[:1000]))]
        if "npu id" in headings and "chip id" in headings:
            header = headings
        # The vendor's prefix is all that puts a space into a value.
        elif header and len(cells := line.replace("ascend ", "").split()) == len(header):
            row = dict(zip(header, cells, strict=True))
            if re.fullmatch(r"-?[0-9]{1,10}", row["npu id"]) and row["chip id"].isdecimal():
                rows.append(row)
    return rows if header else None
