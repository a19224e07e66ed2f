"""How many cards a trace holds at once, with the arithmetic."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from cardlane.checks.analysis.launches import JOINING, Launch, is_mocked, launches
from cardlane.checks.analysis.ports_and_devices import device_ids
from cardlane.checks.interpreter.objects import Call, Trace
from cardlane.checks.interpreter.recorder import VISIBLE_DEVICES
from cardlane.checks.values import Location, as_integer

# The first name that is given wins.
FACTORS = {
    "tp": ("tensor_parallel_size", "tp_size", "tp"),
    "dp": ("data_parallel_size_local", "data_parallel_size", "dp_size", "dp"),
    "pp": ("pipeline_parallel_size", "pp_size", "pp"),
    "pcp": ("prefill_context_parallel_size", "pcp_size", "pcp"),
}
MOST_LAUNCHES = 128
PROCESSES = ("nproc_per_node", "proc_per_node")
NODES = ("nnodes", "node_size")
TIMES = " \N{MULTIPLICATION SIGN} "


@dataclass(frozen=True)
class CardDemand:
    cards: int
    arithmetic: str
    site: Location
    # Where its numbers are written.
    places: tuple[Location, ...] = ()


def product(factors: Mapping[str, Any], site: Location, branches: tuple[object, ...] = ()) -> CardDemand:
    """An unknown factor counts as 1, so this is the least that is needed."""
    sure = {name: it for name, it in factors.items() if getattr(it, "branch", None) in (None, *branches)}
    numbers = {name: number for name, it in sure.items() if (number := as_integer(it) or 1) > 1}
    cards = math.prod(numbers.values())
    arithmetic = TIMES.join(f"{name} {number}" for name, number in numbers.items()) or "1"
    places = tuple(sure[name].place for name in numbers if hasattr(sure[name], "place"))
    return CardDemand(cards, f"{arithmetic} = {cards}" if numbers else arithmetic, site, places)


def engine_factors(settings: Mapping[Any, Any]) -> dict[str, Any]:
    """None for an engine that spans hosts, or that is one rank of several."""
    if processes := [settings[name] for name in PROCESSES if name in settings]:
        return {"processes": processes[0]}
    spans_hosts = any(as_integer(settings[name]) != 1 for name in NODES if name in settings)
    if spans_hosts or settings.get("distributed_executor_backend") == "external_launcher":
        return {}
    factors = {
        short: settings[name] for short, names in FACTORS.items() for name in reversed(names) if name in settings
    }
    if {"data_parallel_rank", "data_parallel_address"} & settings.keys() and "data_parallel_size_local" not in settings:
        factors.pop("dp", None)
    return factors


class Demand:
    def __init__(self, trace: Trace, declared: Mapping[str, tuple[str | int, ...]]) -> None:
        self.trace, self.declared = trace, declared
        self.launches = [it for it in launches(trace, declared) if not it.call.context.is_optional][:MOST_LAUNCHES]
        self._calls: dict[Call | None, list[Call]] = {}
        for call in trace.calls:
            if not call.context.is_optional:
                self._calls.setdefault(call.context.process, []).append(call)

    def peak(self, process: Call | None = None) -> CardDemand | None:
        """Engines in one process all start at its first card. Servers and ranks that run at once add up."""
        needs, running = list(self._named_devices(process)), []
        for launch in (it for it in self.launches if it.call.context.process is process):
            if need := self._need(launch):
                needs.append(need)
                if launch.kind == "process" or _serves(launch):
                    running.append((launch, need))
        for launch, _ in running:
            at, branches = launch.call.began, set(launch.call.context.branches)
            together = [
                (it, need)
                for it, need in running
                if it is launch or (it.call.began <= at < it.call.ended and branches >= set(it.call.context.branches))
            ]
            if len(together) > 1 and (total := self._sum(together)):
                needs.append(total)
        return max(needs, key=lambda need: need.cards, default=None)

    def _need(self, launch: Launch) -> CardDemand | None:
        call, inner = launch.call, None
        if launch.kind in ("process", "ranks"):
            inner = self.peak(call)
            joins = [it for it in self._calls.get(call, ()) if it.short_name in JOINING]
            if not inner and any("gloo" in (*it.args, *it.keywords.values()) for it in joins):
                return None
            if launch.kind == "process":
                is_rank = joins or call.starts_a_rank or "RANK" in launch.env
                return inner or (CardDemand(1, "1", call.site) if is_rank else None)
            count = (
                call.argument(2, "nprocs")
                if call.short_name in ("spawn", "start_processes")
                else call.argument(1, "count")
            )
            each = max(as_integer(call.keywords.get("cards_each")) or 1, self._engine_cards(call))
            factors = {"ranks": count, "cards each": each}
        elif arguments := self.declared.get(call.short_name):
            factors = {
                f"argument {it}" if isinstance(it, int) else it: call.argument(it)
                if isinstance(it, int)
                else launch.settings.get(it)
                for it in arguments
            }
        elif not (factors := engine_factors(launch.settings)) and launch.kind == "command" and not _serves(launch):
            return None
        return product(factors, call.site, call.context.branches)

    def _engine_cards(self, process: Call) -> int:
        needs = (self._need(it) for it in self.launches if it.call.context.process is process)
        return max((need.cards for need in needs if need), default=1)

    def _named_devices(self, process: Call | None) -> Iterator[CardDemand]:
        for call in self._calls.get(process, ()):
            if call.short_name in ("set_device", "device", "to") or "device" in call.keywords:
                value = call.keywords.get("device", call.argument(0))
                named = re.fullmatch(r"npu:(\d{1,4})", value) if isinstance(value, str) else None
                index = int(named[1]) if named else as_integer(value) if call.name.endswith("npu.set_device") else None
                if index is not None and call.parameters is None and not is_mocked(call, self.trace):
                    yield CardDemand(index + 1, f"devices 0 to {index} = {index + 1}", call.site)

    def _sum(self, together: list[tuple[Launch, CardDemand]]) -> CardDemand | None:
        """None where they are told which cards to use, or what share of one."""
        launched, site = [launch for launch, _ in together], together[-1][1].site
        if any(need.arithmetic.startswith("devices") for _, need in together):
            return None
        ids = [device_ids(launch.env.get(VISIBLE_DEVICES)) for launch in launched]
        cards = sum(need.cards for _, need in together)
        shares = [_share(launch.settings.get("gpu_memory_utilization")) for launch in launched]
        if (all(ids) and len({it for each in ids for it in each}) < sum(map(len, ids))) or (
            not any(ids) and sum(shares) <= 1
        ):
            return None
        parts = [need.arithmetic.partition(" = ")[0] for _, need in together]
        if launched[0].kind == "process" and len(set(parts)) == 1:
            return CardDemand(cards, f"{len(parts)} ranks{'' if parts[0] == '1' else TIMES + parts[0]} = {cards}", site)
        return CardDemand(cards, f"{' + '.join(parts)} at once = {cards}", site)


def _serves(launch: Launch) -> bool:
    is_awaited = launch.call.name.startswith(("subprocess.", "os.")) and launch.call.short_name != "Popen"
    is_vllm = any(isinstance(word, str) and (word == "serve" or "api_server" in word) for word in launch.words)
    is_helper = "server" in launch.call.short_name.lower() and (
        engine_factors(launch.settings) or "vllm" in launch.call.short_name
    )
    return launch.kind == "command" and not is_awaited and bool(is_vllm or is_helper)


def _share(value: Any) -> float:
    return float(value) if re.fullmatch(r"0?\.\d+", str(value) if isinstance(value, str | float) else "") else 1
