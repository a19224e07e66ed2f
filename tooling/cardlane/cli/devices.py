"""Show the cards, their state and who has leased them."""

import argparse
import json
import os
from collections.abc import Sequence
from typing import Any

from cardlane.config import Project
from cardlane.devices.cards import Card
from cardlane.devices.npu_smi import detect_cards
from cardlane.devices.occupancy import why_busy
from cardlane.devices.visibility import VISIBLE_DEVICES, visible_cards
from cardlane.errors import Status

ARGUMENTS: dict[str, dict[str, Any]] = {"--json": {"action": "store_true", "help": "print JSON, not a table"}}

JSON_FIELDS = ("id", "npu_id", "chip_id", "name", "family", "health", "memory_used_mb", "memory_total_mb", "pids")
HEADINGS = ("id", "npu", "chip", "name", "family", "health", "memory (MB)", "state")


def main(project: Project, options: argparse.Namespace, tool_args: Sequence[str]) -> int:
    cards = detect_cards(project.ascend, os.environ)
    busy_reasons = {card: why_busy(card, project.ascend, os.environ) for card in cards}
    if options.json:
        devices = [_format_json(card, busy_reasons[card]) for card in cards]
        print(json.dumps({"devices": devices}, indent=2))
    elif cards:
        visible = visible_cards(cards, os.environ)
        rows = [_format_row(card, busy_reasons[card], is_visible=card in visible) for card in cards]
        _print_table([HEADINGS, *rows])
    else:
        print("No cards: this host has no Ascend NPU. `cardlane run --backend virtual` runs lanes on the CPU.")
    return Status.PASSED


def _format_json(card: Card, busy_reason: str | None) -> dict[str, object]:
    device = {name: getattr(card, name) for name in JSON_FIELDS}
    device["free"] = not busy_reason
    return device


def _format_row(card: Card, busy_reason: str | None, *, is_visible: bool) -> Sequence[str]:
    if card.memory_used_mb is None:
        memory = f"? / {card.memory_total_mb}"
    else:
        memory = f"{card.memory_used_mb} / {card.memory_total_mb}"
    state = busy_reason or "free"
    if not is_visible:
        state += f"; outside {VISIBLE_DEVICES}"
    return (str(card.id), str(card.npu_id), str(card.chip_id), card.name, card.family, card.health, memory, state)


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        print("  ".join(cells).rstrip())
