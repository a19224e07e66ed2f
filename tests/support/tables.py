"""npu-smi output for made-up hosts, in each layout that the driver prints."""

from dataclasses import dataclass

NAMES = {"310p": "310P3", "910a": "910A", "a2": "910B3", "a3": "Ascend910", "950": "Ascend950PR"}
IDLE_MB = {"310p": 1100, "910a": 0, "a2": 3400, "a3": 3100, "950": 4500}
RULE = "+" + "=" * 60 + "+"


@dataclass(frozen=True)
class Chip:
    npu: int
    chip: int = 0
    health: str = "OK"
    used: int | str | None = None
    pids: tuple = ()
    name: str | None = None


def chips(npus, each=1):
    """Return `each` idle chips for every NPU id."""
    return [Chip(npu, chip) for npu in npus for chip in range(each)]


def info_table(family, listed, gap=3, processes=True):
    """Return the output of `npu-smi info`. `gap` is the number of spaces between the columns of one cell."""
    rows = [RULE, [["npu-smi 25.0.0", "Version: 25.0.0"]], RULE, *_header_rows(family), RULE]
    for position, chip in enumerate(listed):
        rows += [*_chip_rows(family, position, chip), RULE]
    if processes:
        rows += _process_rows(family, listed)
    return "".join(_format_row(row, gap) + "\n" for row in rows)


def id_map(rows, header=("NPU ID", "Chip ID", "Chip Logic ID", "Chip Name")):
    """Return the output of `npu-smi info -m`."""
    lines = []
    for row in (header, *rows):
        lines.append("\t" + " ".join(f"{cell!s:<30}" for cell in row) + "\n")
    return "".join(lines)


def _format_row(row, gap):
    """A row is a list of cells, and a cell is a list of columns."""
    if row == RULE:
        return RULE
    cells = [(" " * gap).join(map(str, cell)) for cell in row]
    return "| " + " | ".join(cells) + " |"


def _header_rows(family):
    state = [["Health"], ["Power(W)", "Temp(C)", "Hugepages-Usage(page)"]]
    memory = ["Memory-Usage(MB)"]
    if family != "310p":
        memory.append("HBM-Usage(MB)")
    if family == "950":
        return [[["NPU ID"], ["Name"], *state], [[], [], ["Bus-Id"], ["NPU Util(%)", *memory]]]
    ids = {"310p": ["Chip", "Device"], "a3": ["Chip", "Phy-ID"]}.get(family, ["Chip"])
    return [[["NPU", "Name"], *state], [ids, ["Bus-Id"], ["AICore(%)", *memory]]]


def _chip_rows(family, position, chip):
    name = chip.name or NAMES[family]
    state = [[chip.health], ["NA", 40, "0 / 0"]]
    used = chip.used
    if used is None:
        used = IDLE_MB[family]
    # A 310P has one kind of memory. Of the others, only a 910A uses its DDR.
    ddr = {"310p": [], "910a": ["2000 / 15000"]}.get(family, ["0 / 0"])
    usage = [[f"0000:{chip.npu % 256:02X}:00.0"], [0, *ddr, f"{used:<5}/ 65536"]]
    if family == "950":
        return [[[chip.npu], [name], *state], [[], [], *usage]]
    ids = {"310p": [chip.chip, position], "a3": [chip.chip, 2 * chip.npu + chip.chip]}.get(family, [chip.chip])
    return [[[chip.npu, name], *state], [ids, *usage]]


def _process_rows(family, listed):
    id_headings = ["NPU", "Chip"]
    if family == "950":
        id_headings = ["NPU ID"]
    rows = [[id_headings, ["Process id"], ["Process name"], ["Process memory(MB)"]]]
    for chip in listed:
        ids = [chip.npu, chip.chip][: len(id_headings)]
        for pid in chip.pids:
            rows.append([ids, [pid], ["py|thon"], [500]])
        if not chip.pids:
            rows.append([[f"No running processes found in NPU {chip.npu}"]])
    return rows
