"""Tell from a CI job whether it runs on NPUs, and on which chip and how many cards."""

import enum
import posixpath
import re
from collections.abc import Sequence

from cardlane.adopt.init.folder_names import NUMBERS
from cardlane.adopt.init.from_ci.model import Host
from cardlane.checks.ci.expressions import BLANK
from cardlane.checks.ci.job_model import CiJob
from cardlane.checks.ci.tracing.state import Call
from cardlane.checks.ci.tracing.wrappers import CONTAINER_PROGRAMS
from cardlane.checks.values import HOLE

# One host has at most this many cards. A larger number in a label is a model, a pool or a count of cores.
MOST_CARDS = 16


def _compile_words(pattern: str) -> re.Pattern[str]:
    """Match whole words of a name, in any case. A number may follow a word at once, as in `npu8`."""
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])", re.IGNORECASE)


_CHIPS = {
    "a3": re.compile(r"(?<![a-z0-9])a3(?![0-9])|910c|910_?93", re.IGNORECASE),
    "a2": re.compile(r"(?<![a-z0-9])a2(?![0-9])|910b", re.IGNORECASE),
    "310p": re.compile(r"310p|300i[-_]?duo", re.IGNORECASE),
    "310b": re.compile(r"310b", re.IGNORECASE),
    "950": re.compile(r"(?<![a-z0-9])a5(?![0-9])|ascend[-_]?950|(?<![0-9])950(pr|dt)", re.IGNORECASE),
    "910a": re.compile(r"910a(?![a-z])", re.IGNORECASE),
}
_NPU_WORD = _compile_words(r"x?npus?|ascend(ai|hub)?|cann|atlas|davinci")
_GPU_WORD = re.compile(
    r"gpu|cuda|nvidia|nvcr|rocm|(?<![a-z0-9])([0-9]x)?([xhm]pu|tpu|mlu|[ahbv][1-8]00|h20|l[24]0s?|a10|l4|t4|mi[23]\d\d)(?![0-9])",
    re.IGNORECASE,
)
_CPU_WORD = _compile_words("cpu")
_HOSTED_RUNNER = re.compile(r"(ubuntu|windows|macos)-(latest|slim|[0-9.]+)(-[\w-]+)?", re.IGNORECASE)
_SEVERAL_HOSTS = _compile_words(r"(multi|inter|cross|dual|double|two|[2-9])[-_ ]?(node|host|machine)s?")
_DEVICE_FILE = re.compile(r"/dev/davinci([0-9]+)")
_NPU_SIGN = re.compile(r"/dev/davinci|/Ascend/|ascend-toolkit|\bnpu-smi\b|\bASCEND_\w+")

_NUMBER = rf"(?P<number>[0-9]{{1,2}}|{'|'.join(NUMBERS)})"
_UNIT = r"(?:npu|card|die|chip|device)s?"
_MODEL = r"(?:a[235](?:b[0-9])?|[39]10[abcp]?[0-9]?|950|800[it]|ascend)"
# The ways in which a label gives its cards, the surest first: `8npu` or `8p`, then `npu-8`, then `a2-8` or `910b-x8`.
_COUNTS = (
    re.compile(rf"(?<![a-z0-9]){_NUMBER}(?:[-_x]?{_UNIT}|p|x{_MODEL})(?![a-z])(?![-_]?[0-9]{{1,2}}$)", re.IGNORECASE),
    re.compile(rf"(?<![a-z]){_UNIT}[-_:=]?x?{_NUMBER}(?![a-z0-9])", re.IGNORECASE),
    re.compile(rf"(?<![a-z0-9])(?:ascend)?{_MODEL}(?:[-_]x?|x){_NUMBER}(?![a-z0-9])", re.IGNORECASE),
)


class Device(enum.Enum):
    NPU = enum.auto()
    GPU = enum.auto()
    CPU = enum.auto()
    # The runner's labels name no device that is known here. It may have cards of another maker.
    UNKNOWN = enum.auto()


def _read_device_of_labels(job: CiJob) -> Device | None:
    """Return what the labels of a job's runner say. They count more than any other sign: a CPU job may use CANN."""
    labels = " ".join(job.labels)
    if _GPU_WORD.search(labels) and not _NPU_WORD.search(labels):
        return Device.GPU
    if any(map(_HOSTED_RUNNER.fullmatch, job.labels)) and len(job.labels) == 1:
        return Device.CPU
    if _CPU_WORD.search(labels) and not re.search("npu", labels, re.IGNORECASE):
        return Device.CPU
    if _NPU_WORD.search(labels) or _find_chip(labels):
        return Device.NPU
    return None


def read_device(job: CiJob, calls: Sequence[Call]) -> Device:
    """Return what a job tests on. `calls` are all the programs that it starts."""
    device = _read_device_of_labels(job)
    # Tests for CPUs often borrow a runner with GPUs.
    if device is not Device.NPU and _CPU_WORD.search(job.name) and not _NPU_WORD.search(job.name):
        return Device.CPU
    if device:
        return device
    # A script that several jobs share may have a branch for each device.
    certain_calls = [call for call in calls if call.is_certain and call.program not in ("command", "which", "echo")]
    commands = " ".join(word for call in certain_calls for word in call.words)
    variables = " ".join({name for call in certain_calls for name in call.env})
    if "nvidia-smi" in commands or "--gpus" in commands + job.container_options or _GPU_WORD.search(job.image):
        return Device.GPU
    if _NPU_WORD.search(f"{job.image} {_list_container_words(calls)}") or _find_chip(job.image):
        return Device.NPU
    if _NPU_SIGN.search(f"{job.container_options} {commands} {variables}"):
        return Device.NPU
    names = f"{job.name} {posixpath.basename(job.file)}"
    if _GPU_WORD.search(names) or "CUDA_VISIBLE_DEVICES" in variables:
        return Device.GPU
    if job.labels and _NPU_WORD.search(names):
        return Device.NPU
    if job.labels:
        return Device.UNKNOWN
    return Device.CPU


def needs_several_hosts(job: CiJob, calls: Sequence[Call]) -> bool:
    """Tell whether a job's name says so, or whether it hands its work to a cluster."""
    if _SEVERAL_HOSTS.search(f"{job.name} {posixpath.basename(job.file)}"):
        return True
    return any(call.words[:2] in (["kubectl", "apply"], ["kubectl", "create"]) for call in calls)


def read_host(job: CiJob, calls: Sequence[Call]) -> Host:
    """Return the chip and the cards of an NPU job. On A3 a label counts dies, as cardlane does."""
    container_words = _list_container_words(calls)
    cards = count_cards_of_labels(job.labels)
    device_files = set(_DEVICE_FILE.findall(f"{job.container_options} {container_words}"))
    # Runners that share a host often mount all of its cards, and use only as many as their label says.
    if device_files and not cards:
        cards = len(device_files)
    runner: tuple[str, ...] = ()
    if all(map(_is_known, job.labels)):
        runner = tuple(map(str, job.labels))
    image = None
    if _is_known(job.image):
        image = str(job.image)
    chip = _find_chip(" ".join(job.labels)) or _find_chip(job.image) or _find_chip(container_words)
    return Host(cards, chip, runner, image)


def count_cards_of_labels(labels: Sequence[str]) -> int | None:
    """Return the number of cards in a runner's labels. It is 0 for a runner that only directs others."""
    for pattern in _COUNTS:
        for label in labels:
            found = pattern.search(label)
            if found is None:
                continue
            number = NUMBERS.get(found["number"].lower()) or int(found["number"])
            # A number with a leading zero names one machine among several.
            if number <= MOST_CARDS and not re.fullmatch("0[0-9]", found["number"]):
                return number
    return None


def _find_chip(text: str) -> str | None:
    return next((chip for chip, pattern in _CHIPS.items() if pattern.search(text)), None)


def _list_container_words(calls: Sequence[Call]) -> str:
    """Join the images and devices of the containers that a job starts itself."""
    words = []
    for call in calls:
        if call.program in CONTAINER_PROGRAMS and call.words[1:2] in (["run"], ["create"]):
            words += [word for word in call.words if "/dev/" in word or re.fullmatch(r"\w[\w./-]*:\w[\w.-]*", word)]
    return " ".join(words)


def _is_known(text: str) -> bool:
    return bool(text) and HOLE not in text and BLANK not in text
