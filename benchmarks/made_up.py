"""A made-up project whose test files take known times, on a made-up host of idle cards."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class File:
    number: int
    cards: int
    seconds: float

    @property
    def path(self) -> str:
        return f"tests/{self.cards}cards/test_{self.number:05}.py"


def lower_bound(files: Sequence[File], cards: int) -> float:
    return max(max(file.seconds for file in files), sum(file.seconds * file.cards for file in files) / cards)


@contextlib.contextmanager
def project_of(files: Sequence[File]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for file in files:
            (root / file.path).parent.mkdir(parents=True, exist_ok=True)
            (root / file.path).write_text(f"import time\n\n\ndef test_sleeps():\n    time.sleep({file.seconds})\n")
        lanes = (
            f'[tool.cardlane.lanes.{cards}cards]\ncards = {cards}\npaths = ["tests/{cards}cards"]\n'
            for cards in sorted({file.cards for file in files})
        )
        (root / "pyproject.toml").write_text("".join(lanes))
        (root / ".test_durations").write_text(json.dumps({file.path: file.seconds for file in files}))
        yield root


def host_in(folder: Path, cards: int) -> dict[str, str]:
    """The environment of a host whose npu-smi shows that many idle A2 cards."""
    rows = ["NPU Name|Health|Power(W)", "Chip|Bus-Id|AICore(%)  HBM-Usage(MB)"]
    for card in range(cards):
        rows += [f"{card}  910B3|OK|90", f"0|0000:{card:02X}:00.0|0  3400 / 65536"]
    table = "".join(f"| {row.replace('|', ' | ')} |\n" for row in rows)
    (folder / "bin").mkdir()
    (folder / "bin/npu-smi").write_text(f'#!/bin/sh\n[ "$*" = info ] && printf %s "{table}"\n')
    (folder / "bin/npu-smi").chmod(0o755)
    return {
        **os.environ,
        "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "CARDLANE_LOCK_DIR": str(folder / "locks"),
        "CARDLANE_CACHE_DIR": str(folder / "cache"),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
