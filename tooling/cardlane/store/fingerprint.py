"""Store what a run has tested, so that `--resume` can tell whether its results still hold."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

from cardlane.errors import UsageError
from cardlane.events import FINGERPRINT_FILE
from cardlane.files import replace_file

FORMAT_NAME = "cardlane-fingerprint"
FORMAT_VERSION = 1
MAX_FILE_BYTES = 1 << 26


@dataclass(frozen=True)
class LaneFingerprint:
    """What the jobs of one lane run on."""

    # By what they are, such as `the chip` and `CANN`.
    platform: dict[str, str]
    # The versions by name.
    packages: dict[str, str]
    # The digests of the values by name. A value may be a secret.
    variables: dict[str, str]


@dataclass(frozen=True)
class Fingerprint:
    """All that a run's results depend on, as it was after `prepare`. The arguments are in the run's first event."""

    # When the files were listed, in Unix seconds.
    time: float
    # It goes into the digests of the variables.
    salt: str
    # The digests of cardlane's own code, and of the project's table.
    cardlane: str
    config: str
    lanes: dict[str, LaneFingerprint]
    # The digests by path.
    files: dict[str, str]
    # Those of the files that the resumed runs have written.
    outputs: tuple[str, ...] = ()
    # The project's files to which cardlane's own output went.
    streams: tuple[str, ...] = ()


def write_fingerprint(folder: Path, fingerprint: Fingerprint) -> None:
    """Write the fingerprint into a run's folder, in one step."""
    document = {"format": FORMAT_NAME, "version": FORMAT_VERSION, **vars(fingerprint)}
    replace_file(folder / FINGERPRINT_FILE, json.dumps(document, default=dataclasses.asdict).encode())


def read_fingerprint(folder: Path) -> Fingerprint | None:
    """Read a run's fingerprint, or return None if the run has none. Raise `UsageError` if it can't be used."""
    # Imported late, because it is slow to load.
    import cattrs

    file = folder / FINGERPRINT_FILE
    if not file.is_file():
        return None
    if file.stat().st_size > MAX_FILE_BYTES:
        raise UsageError(f"Its {FINGERPRINT_FILE} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    try:
        document = json.loads(file.read_bytes())
        if document["version"] != FORMAT_VERSION:
            raise UsageError(f"Its {FINGERPRINT_FILE} is from another release of cardlane.")
        return cattrs.structure(document, Fingerprint)
    except (ValueError, TypeError, KeyError, RecursionError, cattrs.BaseValidationError):
        raise UsageError(f"Its {FINGERPRINT_FILE} is damaged.") from None
