"""Run a command in Docker or Podman, on the leased cards."""

import itertools
import os
import re
import shutil
import subprocess
import sys
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from cardlane.devices.cards import Card
from cardlane.devices.locks import DEFAULT_FOLDER
from cardlane.devices.visibility import VISIBLE_DEVICES
from cardlane.errors import HostError, UsageError, tell
from cardlane.leases.manager import CARDS_VARIABLE, INNER_FOLDER_VARIABLE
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
# What both engines take for true in `--privileged=VALUE`.
TRUE_VALUES = ("1", "t", "true")
CGROUP_V1_MEMORY = "sys/fs/cgroup/memory"


class Container:
    """Builds the engine's commands that run and remove one container."""

    def __init__(
        self, image: str, engine: str | None, engine_args: Sequence[str], root: Path, system: Path = Path("/")
    ) -> None:
        """`system` is the folder in which the host's `dev`, `usr`, `etc` and `sys` are looked for."""
        if not re.fullmatch(r"[^\s-]\S*", image):
            raise UsageError(f"--image {image!r} is not the name of an image.")
        if ":" in str(root):
            raise UsageError(f"{root} has a colon in its path, which an engine's --volume can't take.")
        self._engine = _find_engine(engine)
        self._image = image
        self._engine_args = engine_args
        self._root = root
        self._system = system
        self._name = f"cardlane-{uuid.uuid4().hex[:12]}"

    def fetch_image(self) -> None:
        """Pull the image unless the host has it.

        Call it before the lease, so that no card waits for a download, and no wait ends in a misspelt name.
        """
        inspect = [self._engine, "image", "inspect", self._image]
        if subprocess.run(inspect, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode == 0:
            return
        tell(f"Pulling {self._image}.")
        pull = [self._engine, "pull", self._image]
        if subprocess.run(pull, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False).returncode != 0:
            raise HostError(f"{self._image} could not be pulled; the engine's own message is above.")

    def build_run_command(
        self, command: Sequence[str], cards: Sequence[Card], host: Host, lease_variables: Mapping[str, str]
    ) -> list[str]:
        """Build the engine's command that runs `command` on the leased cards."""
        if self._sees_all_cards():
            ids = ",".join(str(card.id) for card in cards)
        else:
            # An ordinary container counts the cards that it has from 0.
            ids = ",".join(map(str, range(len(cards))))
        variables = {**lease_variables, VISIBLE_DEVICES: ids, CARDS_VARIABLE: ids}
        # It becomes the container's lease folder, so that a run in the container divides these cards.
        inner_folder = variables.pop(INNER_FOLDER_VARIABLE)
        devices = [f"/dev/davinci{self._find_node_number(card, host)}" for card in cards]
        devices += self._keep_existing(DRIVER_NODES)
        volumes = [f"{path}:{path}:ro" for path in self._keep_existing(DRIVER_FILES)]
        volumes += [f"{self._root}:{self._root}", f"{inner_folder}:{DEFAULT_FOLDER}"]

        words = [self._engine, "run", "--rm", "--init", "--interactive"]
        if os.isatty(0) and os.isatty(1):
            words.append("--tty")
        # The host's network, since that is where the lease's ports were checked.
        words += ["--name", self._name, "--network", "host", "--shm-size", SHARED_MEMORY, "--workdir", os.getcwd()]
        for device in devices:
            words += ["--device", device]
        for volume in volumes:
            words += ["--volume", volume]
        for name, value in variables.items():
            words += ["--env", f"{name}={value}"]
        return [*words, *self._engine_args, self._image, *command]

    def build_remove_command(self) -> list[str]:
        """Build the command that removes the container. Ending the client leaves it running, in spite of `--rm`."""
        return [self._engine, "rm", "--force", self._name]

    def _sees_all_cards(self) -> bool:
        """Tell whether the driver will show the container every card under the host's ids, whatever `--device` says.

        It does so for a process that has all capabilities, unless cgroup v1's memory folder is read-only to that
        process. Engines mount the folder read-only, except in a privileged container.
        """
        is_privileged = False
        capabilities = []
        for word, next_word in itertools.pairwise([*self._engine_args, ""]):
            option, has_value, value = word.partition("=")
            if option == "--privileged":
                is_privileged = not has_value or value.lower() in TRUE_VALUES
            elif option == "--cap-add":
                capabilities += (value or next_word).upper().split(",")
        if is_privileged:
            return True
        return "ALL" in capabilities and not (self._system / CGROUP_V1_MEMORY).exists()

    def _keep_existing(self, paths: Sequence[str]) -> list[str]:
        return [f"/{path}" for path in paths if (self._system / path).exists()]

    def _find_node_number(self, card: Card, host: Host) -> int:
        """Return the number in the name of the card's device node, which is its physical id."""
        if card.phy_id is not None:
            return card.phy_id
        if not card.family.startswith("310"):
            return card.npu_id
        # On the 310 families npu-smi prints no physical id, and logic ids count the nodes in their order.
        suffixes = [node.name.removeprefix("davinci") for node in (self._system / "dev").glob("davinci*")]
        numbers = sorted(int(suffix) for suffix in suffixes if suffix.isdecimal())
        if len(numbers) == len(host.cards) and card.id < len(numbers):
            return numbers[card.id]
        return card.id


def _find_engine(named: str | None) -> str:
    names: Sequence[str] = ENGINES
    if named:
        names = [named]
    for name in names:
        program = shutil.which(name)
        if program:
            return program
    raise HostError(f"--image needs {' or '.join(names)} on PATH.", "Install it, or name another with --engine.")
