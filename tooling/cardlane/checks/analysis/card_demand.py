"""Count the cards that a trace uses at the same time, and keep the arithmetic for the message."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from cardlane.checks.analysis.devices import device_ids
from cardlane.checks.analysis.engine_wrappers import starts_an_engine
from cardlane.checks.analysis.launches import GROUP_JOINERS, Launch, find_launches
from cardlane.checks.interpreter.calls import TORCH_RANK_STARTERS
from cardlane.checks.interpreter.trace import Call, Trace
from cardlane.checks.python.modules import Modules
from cardlane.checks.values import Located, Location, as_integer
from cardlane.devices.visibility import VISIBLE_DEVICES
from cardlane.vllm_ascend_project.conventions import NODE_COUNT_OPTION, PROCESSES_PER_NODE_OPTION

# The settings that give each parallel size of an engine. The first one that a launch has wins.
PARALLEL_SIZES = {
    "tp": ("tensor_parallel_size", "tp_size", "tp"),
    "dp": ("data_parallel_size_local", "data_parallel_size", "dp_size", "dp"),
    "pp": ("pipeline_parallel_size", "pp_size", "pp"),
    "pcp": ("prefill_context_parallel_size", "pcp_size", "pcp"),
}
PROCESS_COUNTS = ("nproc_per_node", PROCESSES_PER_NODE_OPTION)
NODE_COUNTS = ("nnodes", NODE_COUNT_OPTION)
MOST_LAUNCHES = 128
TIMES = " \N{MULTIPLICATION SIGN} "
_DEVICE_NAME = re.compile(r"npu:(\d{1,4})")
_FRACTION = re.compile(r"0?\.\d+")


@dataclass(frozen=True)
class CardDemand:
    """A number of cards, and why they are needed."""

    cards: int
    # How the number is computed, such as "tp 2 + 1 at once".
    formula: str
    test_line: Location
    # Where the numbers of the formula are written.
    locations: tuple[Location, ...] = ()
    # The formula only states the number, so a message needn't add the result.
    is_stated: bool = False
    # The code names a device by its index, and so chooses its own card.
    names_a_device: bool = False

    @property
    def arithmetic(self) -> str:
        """The formula with its result."""
        if self.is_stated:
            return self.formula
        return f"{self.formula} = {self.cards}"


class _Running(NamedTuple):
    """A server or a child process, which keeps its cards while the test goes on."""

    launch: Launch
    demand: CardDemand


def multiply(factors: Mapping[str, Any], test_line: Location, branches: tuple[object, ...] = ()) -> CardDemand:
    """Multiply the sizes of a launch that is inside these undecided branches.

    A factor that isn't certain counts as 1, so the result is the least that the launch needs.
    """
    numbers = {}
    locations = []
    for name, value in factors.items():
        number = as_integer(value)
        if number is None or number <= 1:
            continue
        if isinstance(value, Located):
            if value.branch is not None and value.branch not in branches:
                continue
            locations.append(value.place)
        numbers[name] = number
    if not numbers:
        return _one_card(test_line)
    formula = TIMES.join(f"{name} {number}" for name, number in numbers.items())
    return CardDemand(math.prod(numbers.values()), formula, test_line, tuple(locations))


def engine_factors(settings: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the sizes whose product is an engine's cards. There are none if it spans hosts, or is one rank of many."""
    for name in PROCESS_COUNTS:
        if name in settings:
            return {"processes": settings[name]}
    spans_hosts = any(as_integer(settings[name]) != 1 for name in NODE_COUNTS if name in settings)
    if spans_hosts or settings.get("distributed_executor_backend") == "external_launcher":
        return {}

    factors = {}
    for short_name, names in PARALLEL_SIZES.items():
        for name in names:
            if name in settings:
                factors[short_name] = settings[name]
                break
    # With these settings, the other data-parallel ranks are started somewhere else.
    has_remote_ranks = "data_parallel_rank" in settings or "data_parallel_address" in settings
    if has_remote_ranks and "data_parallel_size_local" not in settings:
        factors.pop("dp", None)
    # SGLang then divides the tensor-parallel cards among the data-parallel ranks.
    if str(settings.get("enable_dp_attention", False)).lower() != "false":
        factors.pop("dp", None)
    return factors


class CardCounter:
    """Counts the cards of one trace. `declared` is the config's `launchers`, and `modules` has the helpers' code."""

    def __init__(
        self, trace: Trace, declared: Mapping[str, tuple[str | int, ...]], modules: Modules | None = None
    ) -> None:
        self._trace = trace
        self._declared = declared
        launches = [launch for launch in find_launches(trace, declared) if not launch.call.context.is_optional]
        self._launches = [launch for launch in launches[:MOST_LAUNCHES] if _may_use_cards(launch, modules)]
        self._calls_by_process: dict[Call | None, list[Call]] = {}
        for call in trace.calls:
            if not call.context.is_optional:
                self._calls_by_process.setdefault(call.context.process, []).append(call)

    def peak(self, process: Call | None = None) -> CardDemand | None:
        """Return the most cards that the test, or one of its child processes, uses at the same time.

        All engines in one process start at its first card. Servers and children that run at the same time add up.
        """
        demands = list(self._demands_of_named_devices(process))
        running = []
        for launch in self._launches_in(process):
            demand = self._demand_of(launch)
            if demand is None:
                continue
            demands.append(demand)
            if launch.kind == "process" or _is_server(launch):
                running.append(_Running(launch, demand))

        for latest in running:
            together = [other for other in running if other is latest or _is_running_at(other.launch, latest.launch)]
            if len(together) > 1 and not _may_share_cards(together):
                demands.append(_add_up(together))
        return max(demands, key=lambda demand: demand.cards, default=None)

    def _launches_in(self, process: Call | None) -> list[Launch]:
        return [launch for launch in self._launches if launch.call.context.process is process]

    def _demand_of(self, launch: Launch) -> CardDemand | None:
        """Return what one launch needs, or None if it uses no card."""
        call = launch.call
        if launch.kind in ("process", "ranks"):
            return self._demand_of_children(launch)
        arguments = self._declared.get(call.short_name)
        if arguments:
            factors = _declared_factors(launch, arguments)
        else:
            factors = engine_factors(launch.settings)
            if not factors and launch.kind == "command" and not _is_server(launch):
                return None
        return multiply(factors, call.test_line, call.context.branches)

    def _demand_of_children(self, launch: Launch) -> CardDemand | None:
        call = launch.call
        inner_demand = self.peak(call)
        joins = [inner for inner in self._calls_by_process.get(call, ()) if inner.short_name in GROUP_JOINERS]
        # gloo runs on the CPU.
        if inner_demand is None and any("gloo" in (*join.args, *join.keywords.values()) for join in joins):
            return None

        if launch.kind == "process":
            is_rank = joins or call.starts_a_rank or "RANK" in launch.env
            if inner_demand is None and is_rank:
                return _one_card(call.test_line)
            return inner_demand

        if call.short_name in TORCH_RANK_STARTERS:
            ranks = call.argument(2, "nprocs")
        else:
            ranks = call.argument(1, "count")
        cards_each = max(as_integer(call.keywords.get("cards_each")) or 1, self._cards_of_largest_launch(call))
        return multiply({"ranks": ranks, "cards each": cards_each}, call.test_line, call.context.branches)

    def _cards_of_largest_launch(self, process: Call) -> int:
        demands = [self._demand_of(launch) for launch in self._launches_in(process)]
        return max((demand.cards for demand in demands if demand), default=1)

    def _demands_of_named_devices(self, process: Call | None) -> Iterator[CardDemand]:
        for call in self._calls_by_process.get(process, ()):
            index = _device_index(call)
            if index is not None and call.is_external and not self._trace.is_mocked(call):
                yield CardDemand(index + 1, f"devices 0 to {index}", call.test_line, names_a_device=True)


def _may_use_cards(launch: Launch, modules: Modules | None) -> bool:
    # Without a size a launch counts as one card at most, which isn't worth reading its code for.
    return not engine_factors(launch.settings) or starts_an_engine(launch, modules)


def _one_card(test_line: Location) -> CardDemand:
    return CardDemand(1, "1", test_line, is_stated=True)


def _declared_factors(launch: Launch, arguments: tuple[str | int, ...]) -> dict[str, Any]:
    """Return the arguments that the config names, by their keywords or by their positions."""
    factors = {}
    for argument in arguments:
        if isinstance(argument, int):
            factors[f"argument {argument}"] = launch.call.argument(argument)
        else:
            factors[argument] = launch.settings.get(argument)
    return factors


def _device_index(call: Call) -> int | None:
    """Return the index in a call such as `tensor.to("npu:1")` or `torch.npu.set_device(1)`."""
    if call.short_name not in ("set_device", "device", "to") and "device" not in call.keywords:
        return None
    device = call.keywords.get("device", call.argument(0))
    if isinstance(device, str):
        match = _DEVICE_NAME.fullmatch(device)
        if match:
            return int(match[1])
    if call.name.endswith("npu.set_device"):
        return as_integer(device)
    return None


def _is_server(launch: Launch) -> bool:
    """Tell whether a launch starts a vLLM server that goes on running."""
    if launch.kind != "command":
        return False
    call = launch.call
    waits_for_the_end = call.name.startswith(("subprocess.", "os.")) and call.short_name != "Popen"
    if waits_for_the_end:
        return False
    if any(isinstance(word, str) and (word == "serve" or "api_server" in word) for word in launch.words):
        return True
    if "server" not in call.short_name.lower():
        return False
    return "vllm" in call.short_name or bool(engine_factors(launch.settings))


def _is_running_at(launch: Launch, later: Launch) -> bool:
    """Tell whether it is certain that one launch is still running when another one begins."""
    if not launch.call.began <= later.call.began < launch.call.ended:
        return False
    return set(launch.call.context.branches) <= set(later.call.context.branches)


def _may_share_cards(together: list[_Running]) -> bool:
    """Tell whether launches choose their own cards and may overlap, or each take only a part of a card's memory."""
    if any(demand.names_a_device for _, demand in together):
        return True
    id_lists = [device_ids(launch.env.get(VISIBLE_DEVICES)) for launch, _ in together]
    if all(id_lists):
        all_ids = [device_id for ids in id_lists for device_id in ids]
        return len(set(all_ids)) < len(all_ids)
    if any(id_lists):
        return False
    return sum(_memory_share(launch) for launch, _ in together) <= 1


def _memory_share(launch: Launch) -> float:
    """Return the part of a card's memory that an engine takes. It is all of the memory if that is unknown."""
    share = launch.settings.get("gpu_memory_utilization")
    if isinstance(share, str | float) and _FRACTION.fullmatch(str(share)):
        return float(share)
    return 1


def _add_up(together: list[_Running]) -> CardDemand:
    demands = [demand for _, demand in together]
    formulas = [demand.formula for demand in demands]
    if together[0].launch.kind == "process" and len(set(formulas)) == 1:
        formula = f"{len(demands)} ranks"
        if demands[0].cards > 1:
            formula += TIMES + formulas[0]
    else:
        formula = " + ".join(formulas) + " at once"
    return CardDemand(sum(demand.cards for demand in demands), formula, demands[-1].test_line)
