"""A command in Docker or Podman, with the leased cards and no others."""

import os
import re
import shutil
import subprocess
import sys
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cardlane.devices.cards import Card
from cardlane.devices.locks import DEFAULT_FOLDER
from cardlane.devices.visibility import VISIBLE_DEVICES
from cardlane.errors import HostError, UsageError, tell
from cardlane.leases.manager import CARDS_VARIABLE, INNER_FOLDER_VARIABLE, Lease
from cardlane.scheduling.needs import Host

ENGINES = ("docker", "podman")
# Each is passed where the host has it. The chips' guides differ, and a path that is missing would stop the engine.
DRIVER_NODES = ("dev/davinci_manager", "dev/devmm_svm", "dev/hisi_hdc", "dev/ummu", "dev/uburma")
DRIVER_FILES = (
    "usr/local/dcmi",
    "usr/local/bin/npu-smi",
    "usr/local/sbin/npu-smi",
    "usr/local/Ascend/driver/lib64",
    "usr/local/Ascend/driver/version.info",
    "usr/local/Ascend/driver/tools/hccn_tool",
    "etc/ascend_install.info",
    "etc/hccn.conf",
    "etc/hccl_rootinfo.json",
    "etc/hixlep",
)
# The default of 64 MB is too little for vLLM's workers. It is a limit, and takes no memory by itself.
SHARED_MEMORY = "16g"


class Container:
    def __init__(
        self, image: str, engine: str | None, extra: Sequence[str], root: Path, system: Path = Path("/")
    ) -> None:
        if not re.fullmatch(r"[^\s-]\S*", image):
            raise UsageError(f"--image {image!r} is no image's name.")
        if ":" in str(root):
            raise UsageError(f"{root} has a colon in its path, which an engine's --volume can't take.")
        wanted = (engine,) if engine else ENGINES
        if not (program := next(filter(None, map(shutil.which, wanted)), None)):
            raise HostError(
                f"--image needs {' or '.join(wanted)} on PATH.", "Install it, or name another with --engine."
            )
        self.image, self.program, self.extra, self.root, self.system = image, program, extra, root, system
        self.name = f"cardlane-{uuid.uuid4().hex[:12]}"

    @property
    def removal(self) -> list[str]:
        """Ending the client leaves its container running, and `--rm` then never comes to pass."""
        return [self.program, "rm", "--force", self.name]

    def fetch_image(self) -> None:
        """Before the lease, so that no card waits for a download, and no wait ends in a misspelt name."""
        inspection = [self.program, "image", "inspect", self.image]
        if subprocess.run(inspection, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode:
            tell(f"Pulling {self.image}.")
            pull = [self.program, "pull", self.image]
            if subprocess.run(pull, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False).returncode:
                raise HostError(f"{self.image} could not be pulled; the engine's own message is above.")

    def command(self, inside: Sequence[str], lease: Lease, host: Host, leased: Mapping[str, str]) -> list[str]:
        # A container counts the cards that it has from 0.
        ids = ",".join(map(str, range(len(lease.cards))))
        variables = {**leased, VISIBLE_DEVICES: ids, CARDS_VARIABLE: ids}
        # As its lease folder, so that a run in the container divides these cards.
        inner_folder = variables.pop(INNER_FOLDER_VARIABLE)
        terminal = ["--tty"] if os.isatty(0) and os.isatty(1) else []
        # The host's network, since that is where the lease's ports were checked.
        words = [self.program, "run", "--rm", "--init", "--interactive", *terminal, "--name", self.name]
        words += ["--network", "host", "--shm-size", SHARED_MEMORY, "--workdir", os.getcwd()]
        for node in (
            *(f"/dev/davinci{self._node_of(card, host)}" for card in lease.cards),
            *self._existing(DRIVER_NODES),
        ):
            words += ["--device", node]
        drivers = (f"{path}:{path}:ro" for path in self._existing(DRIVER_FILES))
        for volume in (*drivers, f"{self.root}:{self.root}", f"{inner_folder}:{DEFAULT_FOLDER}"):
            words += ["--volume", volume]
        for name, value in variables.items():
            words += ["--env", f"{name}={value}"]
        return [*words, *self.extra, self.image, *inside]

    def _existing(self, paths: Sequence[str]) -> Iterator[str]:
        return (f"/{path}" for path in paths if (self.system / path).exists())

    def _node_of(self, card: Card, host: Host) -> int:
        """The physical id. On the 310 families npu-smi prints none, and logic ids count the nodes in their order."""
        if card.phy_id is not None:
            return card.phy_id
        if not card.family.startswith("310"):
            return card.npu_id
        names = (node.name.removeprefix("davinci") for node in (self.system / "dev").glob("davinci*"))
        nodes = sorted(int(name) for name in names if name.isdecimal())
        return nodes[card.id] if card.id < len(nodes) == len(host.cards) else card.id
