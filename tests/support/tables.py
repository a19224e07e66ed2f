"""npu-smi output for made-up hosts, in each layout that the driver prints."""

from dataclasses import dataclass

NAMES = {"310p": "310P3", "910a": "910A", "a2": "910B3", "a3": "Ascend910", "950": "Ascend950PR"}
IDLE_MB = {"310p": 1100, "910a": 0, "a2": 3400, "a3": 3100, "950": 4500}


@dataclass(frozen=True)
class Chip:
    npu: int
    chip: int = 0
    health: str = "OK"
    used: int | str | None = None
    pids: tuple = ()
    name: str | None = None


def chips(npus, each=1):
    return [Chip(npu, chip) for npu in npus for chip in range(each)]


def info_table(family, listed, gap=3, processes=True):
    def row(*cells):
        return "| " + " | ".join((" " * gap).join(map(str, cell)) for cell in cells) + " |"

    rule = "+" + "=" * 60 + "+"
    has_hbm, is_950 = family != "310p", family == "950"
    second = {"310p": ["Chip", "Device"], "a3": ["Chip", "Phy-ID"]}.get(family, ["Chip"])
    usage = ["NPU Util(%)" if is_950 else "AICore(%)", "Memory-Usage(MB)", *(["HBM-Usage(MB)"] if has_hbm else [])]
    ids = [["NPU ID"], ["Name"]] if is_950 else [["NPU", "Name"]]
    lines = [rule, row(["npu-smi 25.0.0", "Version: 25.0.0"]), rule]
    lines += [row(*ids, ["Health"], ["Power(W)", "Temp(C)", "Hugepages-Usage(page)"])]
    lines += [row(*([[], []] if is_950 else [second]), ["Bus-Id"], usage), rule]
    for position, chip in enumerate(listed):
        name = chip.name or NAMES[family]
        where = {"310p": [chip.chip, position], "a3": [chip.chip, 2 * chip.npu + chip.chip]}.get(family, [chip.chip])
        memory = f"{IDLE_MB[family] if chip.used is None else chip.used:<5}/ 65536"
        ddr = ["2000 / 15000" if family == "910a" else "0 / 0"] if has_hbm else []
        lines += [row(*([[chip.npu], [name]] if is_950 else [[chip.npu, name]]), [chip.health], ["NA", 40, "0 / 0"])]
        lines += [row(*([[], []] if is_950 else [where]), [f"0000:{chip.npu % 256:02X}:00.0"], [0, *ddr, memory]), rule]
    if processes:
        lines += [
            row(["NPU ID"] if is_950 else ["NPU", "Chip"], ["Process id"], ["Process name"], ["Process memory(MB)"])
        ]
        for chip in listed:
            place = [chip.npu] if is_950 else [chip.npu, chip.chip]
            lines += [row(place, [pid], ["py|thon"], [500]) for pid in chip.pids]
            if not chip.pids:
                lines += [row([f"No running processes found in NPU {chip.npu}"])]
    return "\n".join(lines) + "\n"


def id_map(rows, header=("NPU ID", "Chip ID", "Chip Logic ID", "Chip Name")):
    return "".join("\t" + " ".join(f"{cell!s:<30}" for cell in cells) + "\n" for cells in (header, *rows))
