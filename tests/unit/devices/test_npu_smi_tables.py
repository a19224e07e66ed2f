import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cardlane.config import AscendSettings
from cardlane.devices.cards import family_of, why_not_free
from cardlane.devices.id_map import with_logic_ids
from cardlane.devices.info_table import TableError, read_info_table
from support.tables import NAMES, Chip, chips, id_map, info_table

seeded = settings(derandomize=True, max_examples=75, deadline=None, database=None)
FIELDS = ("npu_id", "chip_id", "phy_id", "name", "health", "memory_used_mb", "memory_total_mb", "pids")
CHIPS_PER_NPU = {"a3": 2, "310p": 2}
FAMILY_BY_SAMPLE = {
    "310p3": "310p",
    "310b4": "310b",
    "310-": "310",
    "910a": "910a",
    "910b": "a2",
    "a3": "a3",
    "950": "950",
}


def test_every_recorded_table_is_read_value_for_value(samples):
    read = {}
    recorded = {}
    for file in (samples / "info").glob("*.json"):
        devices = json.loads(file.read_text()).get("devices")
        if devices:
            family = next(family for start, family in FAMILY_BY_SAMPLE.items() if file.name.startswith(start))
            recorded[file.stem] = [{**device, "pids": tuple(device["pids"]), "family": family} for device in devices]
            cards = read_info_table(file.with_suffix(".txt").read_text())
            read[file.stem] = [{name: getattr(card, name) for name in (*FIELDS, "family")} for card in cards]
    assert len(read) >= 20
    assert read == recorded


@pytest.mark.parametrize(
    ("sample", "family", "places", "ids"),
    [
        ("map-310-minid", "310p", chips([6], each=4), [0, 1, 2, 3]),
        ("map-910a", "910a", chips([7, 2]), [7, 2]),
        ("map-910b2-8card", "a2", chips([1, 5]), [1, 5]),
        ("map-910b3-ids3-4", "a2", chips([4]), [1]),
        ("map-950", "950", chips([0]), [0]),
        ("map-a3-16die", "a3", chips([7], each=2), [14, 15]),
        ("map-duo-4card", "310p", chips([4, 5], each=2), [4, 5, 6, 7]),
    ],
)
def test_every_recorded_id_map(samples, sample, family, places, ids):
    cards = with_logic_ids(read_info_table(info_table(family, places)), (samples / f"other/{sample}.txt").read_text())
    assert [card.id for card in cards] == ids


@st.composite
def hosts(draw):
    family = draw(st.sampled_from(sorted(NAMES)))
    npus = draw(st.lists(st.integers(0, 40000), min_size=1, max_size=8, unique=True))
    states = st.tuples(
        st.sampled_from(["OK", "Warning", "UNKNOWN"]),
        st.integers(0, 131072),
        st.lists(st.integers(1, 1 << 22), max_size=3),
    )
    listed = []
    for npu in npus:
        for chip in range(CHIPS_PER_NPU.get(family, 1)):
            listed.append(Chip(npu, chip, *draw(states)))
    return family, listed


@seeded
@given(hosts(), st.integers(2, 20), st.sampled_from(["\n", " \r\n"]))
def test_any_host_is_read_back_whatever_the_widths(host, gap, ending):
    family, listed = host
    text = "a log line\n" + info_table(family, listed, gap).replace("\n", ending) + "[WARNING]The driver | is odd\n"
    cards = read_info_table(text)
    read = [Chip(card.npu_id, card.chip_id, card.health, card.memory_used_mb, list(card.pids)) for card in cards]
    assert read == listed
    assert {card.family for card in cards} == {family}


@seeded
@given(hosts(), st.data())
def test_a_damaged_table_is_read_or_refused_but_never_empty(host, data):
    text = info_table(*host)
    start = data.draw(st.integers(0, len(text)))
    noise = data.draw(st.text("|/ \n-0Ax", max_size=4))
    end = start + data.draw(st.integers(0, 400))
    damaged = text[:start] + noise + text[end:]
    with contextlib.suppress(TableError):
        assert read_info_table(damaged)


def test_columns_are_found_by_their_headers():
    text = """
    | NPU  Name          | Slot | Temp(C) | Health |
    | Phy-ID  Chip       |      | HBM-Usage(MB)  Fan(%)  Memory-Usage(MB) | Bus-Id |
    | 3    Ascend 910B3  | 9    | 40      | OK     |
    | 7       1          |      | 10/ 20         5       30 / 40          | NA     |
    """
    (card,) = read_info_table(text)
    assert (card.npu_id, card.chip_id, card.phy_id, card.name, card.family) == (3, 1, 7, "Ascend 910B3", "a2")
    assert (card.memory_used_mb, card.memory_total_mb, card.bus_id) == (10, 20, None)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda text: "", "no table"),
        (lambda text: "\n".join(text.splitlines()[:6]), "no chip"),
        (lambda text: "\n".join(text.splitlines()[:7]), "two rows"),
        (lambda text: text.replace("3400 / 65536", "lots"), "no memory"),
        (lambda text: text.replace("| 1   910B3", "| 0   910B3"), "twice"),
        (lambda text: text.replace("| OK |", "|"), "doesn't fit"),
        (lambda text: text.replace("| 77 |", "| ?? |"), "process id"),
    ],
)
def test_a_table_that_cannot_be_understood_is_an_error(damage, complaint):
    with pytest.raises(TableError, match=complaint):
        read_info_table(damage(info_table("a2", [Chip(0), Chip(1, pids=[77])])))


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"HBM-Usage(MB)": "HBM-Usage (MB)"}, ("OK", 3400, 65536)),
        ({"HBM-Usage(MB)": "HBM-Usage(GB)", "3400 / 65536": "60 / 64"}, ("OK", 61440, 65536)),
        ({"AICore(%)": "AICore(%) AI CPU(%)", ":00.0 | 0": ":00.0 | 0  7"}, ("OK", 3400, 65536)),
        ({"3400 / 65536": "NA / NA", "| OK |": "| N/A |"}, ("N/A", None, 0)),
        ({"   ": " "}, ("OK", 3400, 65536)),
    ],
)
def test_other_spellings(edits, expected):
    text = info_table("a2", [Chip(5, pids=[7])])
    for old, new in edits.items():
        text = text.replace(old, new)
    (card,) = read_info_table(text)
    assert (card.npu_id, card.pids, card.health, card.memory_used_mb, card.memory_total_mb) == (5, (7,), *expected)


def test_only_the_drivers_own_words_mean_no_cards():
    assert read_info_table("There is no NPU card on this server.\n") == []


@pytest.mark.parametrize(
    ("names", "family"),
    [
        (["910A", "910B", "910ProA", "910ProB", "910PremiumA", "Ascend 910A", "910"], "910a"),
        (["910B1", "910B2C", "910B3", "910B4-1", "910B4vir05_1c_8g", "Ascend 910B2", "A2G3"], "a2"),
        (["Ascend910", "Ascend910_9382"], "a3"),
        (["310P3", "310P7"], "310p"),
        (["310B4"], "310b"),
        (["310", "MiniD"], "310"),
        (["Ascend950PR", "Ascend950DT"], "950"),
        (["xxx", "Mcu"], None),
    ],
)
def test_families(names, family):
    assert {family_of(name) for name in names} == {family}


@pytest.mark.parametrize("family", ["910a", "a3", "950"])
def test_a_new_name_gets_its_family_from_the_layout(family):
    assert read_info_table(info_table(family, [Chip(0, name="Next")]))[0].family == family


class TestIdMap:
    cards = read_info_table(info_table("a2", [Chip(3, name="xxx"), Chip(4, name="xxx")]))

    def test_it_gives_the_ids_and_a_family_that_the_table_lacks(self):
        listing = id_map([(3, 0, 1, "Ascend 910B3"), (3, 1, "-", "Mcu"), (4, 0, 0, "Ascend 910B3")])
        assert [(card.id, card.family) for card in with_logic_ids(self.cards, listing)] == [(1, "a2"), (0, "a2")]

    def test_its_headings_may_be_spelt_and_spaced_otherwise(self):
        listing = "NPU ID Chip ID Chip Logic-ID Chip Name\n3 0 1 Ascend 910B3\n4 0 0 Ascend 910B3"
        assert [card.id for card in with_logic_ids(self.cards, listing)] == [1, 0]
        with pytest.raises(TableError, match="no row that fits"):
            with_logic_ids(self.cards, listing.replace("Chip Name", ""))

    def test_other_output_leaves_the_tables_order(self):
        assert [card.id for card in with_logic_ids(self.cards, "Usage: npu-smi info [options]")] == [0, 1]

    @pytest.mark.parametrize("rows", [[(3, 0, 0, "x")], [(3, 0, 0, "x"), (4, 0, 0, "x")]])
    def test_a_map_that_contradicts_the_table_is_an_error(self, rows):
        with pytest.raises(TableError, match="logic id"):
            with_logic_ids(self.cards, id_map(rows))

    @pytest.mark.parametrize(("npus", "ids"), [([0, -1, 2], [0, 2]), ([4, 5], [0, 1])])
    def test_a_950s_npu_id_is_its_logic_id_unless_it_is_out_of_range(self, npus, ids):
        cards = read_info_table(info_table("950", chips(npu for npu in npus if npu >= 0)))
        listing = id_map(
            [(npu, 7, 0, 9, "x") for npu in npus], ("NPU ID", "Slot ID", "Chip ID", "Chip Phy-ID", "Chip Name")
        )
        assert [card.id for card in with_logic_ids(cards, listing)] == ids


@pytest.mark.parametrize(
    ("chip", "chosen", "reason"),
    [
        (Chip(0, used=5591), {}, None),
        (Chip(0, used=6000), {}, "6000 MB in use, and an idle card uses less than 6000 MB"),
        (Chip(0, used=6000), {"idle_memory_mb": {"a2": 7000}}, None),
        (Chip(0, used="NA"), {}, "npu-smi doesn't say how much memory is in use"),
        (Chip(0, used=0, pids=[5, 6]), {}, "in use by pid 5, 6"),
        (Chip(0, health="Warning"), {}, "health is Warning"),
        (Chip(0, health="Warning"), {"health": ("ok", "warning")}, None),
    ],
)
def test_when_a_card_is_free(chip, chosen, reason):
    (card,) = read_info_table(info_table("a2", [chip]))
    assert why_not_free(card, AscendSettings(**chosen)) == reason
