"""`cardlane devices`, and the ids that jobs get, with a stand-in npu-smi on PATH."""

import json

import pytest

from cardlane.config import AscendSettings
from cardlane.devices import npu_smi
from cardlane.errors import HostError
from support.tables import Chip, chips, id_map, info_table
from support.workspace import WITNESS, is_alive


def listed(space):
    return json.loads(space.cardlane("devices", "--json").expect(0).stdout)["devices"]


def lease(space, cards, **env):
    space.write("tests/test_witness.py", WITNESS)
    space.lane(cards=cards)
    space.run("--wait", 0, **env).expect(0)
    return space.leased_ids()[-1]


def test_json_and_table_need_no_config(space):
    space.host(info_table("a2", [Chip(3, pids=[71]), Chip(4)]), id_map([(3, 0, 1, "x"), (4, 0, 0, "x")]))
    shared = {
        "chip_id": 0,
        "name": "910B3",
        "family": "a2",
        "health": "OK",
        "memory_used_mb": 3400,
        "memory_total_mb": 65536,
    }
    assert listed(space) == [
        {"id": 1, "npu_id": 3, "pids": [71], "free": False, **shared},
        {"id": 0, "npu_id": 4, "pids": [], "free": True, **shared},
    ]
    space.cardlane("devices", ASCEND_RT_VISIBLE_DEVICES="1").expect(0, "in use by pid 71\n", "free; outside ASCEND_RT")


def test_no_npu_smi_means_no_cards(space):
    assert listed(space) == []
    space.cardlane("devices").expect(0, "No cards")


def test_device_nodes_without_npu_smi_are_an_error(tmp_path, monkeypatch):
    (tmp_path / "davinci_manager").touch()
    monkeypatch.setattr(npu_smi, "DEVICE_FOLDER", tmp_path)
    with pytest.raises(HostError, match="npu-smi is not on PATH"):
        npu_smi.detect_cards(AscendSettings(), {"PATH": str(tmp_path)})


@pytest.mark.parametrize(
    ("output", "status", "fragments"),
    [
        ("failed, because the device is used. ret is -8020", 172, ["status 172", "Another container holds the card"]),
        ("npu-smi: error while loading shared libraries: libc_sec.so", 127, ["libc_sec.so", "LD_LIBRARY_PATH"]),
        ("Segmentation fault", 0, ["can't be read", "Segmentation fault"]),
        ("", 0, ["can't be read", "(no output)"]),
        pytest.param("x" * 5000, 0, ["more than the limit"], id="long"),
    ],
)
def test_a_failing_npu_smi_is_exit_3_and_never_a_fall_back(space, output, status, fragments):
    space.host(output, status=status)
    space.cardlane("devices").expect(3, *fragments)
    space.run("--suite", "hccl").expect(3, *fragments, "COULD NOT RUN (ascend backend)")


def test_a_hanging_npu_smi_is_ended(space):
    space.program("npu-smi", "#!/bin/sh\nsleep 600 & echo $! > pid; wait")
    space.configure("ascend", npu_smi_timeout=1)
    space.cardlane("devices").expect(3, "hangs", "npu-smi-timeout")
    assert not is_alive((space.root / "pid").read_text())


def test_colours_and_odd_spaces_change_nothing(space):
    space.host()
    clean = listed(space)
    lines = space.read(space.bin / "info").replace("NPU   Name", "NPU\xa0Name").splitlines()
    space.host("".join(f"\x1b[32m{line}\x1b[0m\r\n" for line in lines))
    assert listed(space) == clean


def test_an_unusable_950_is_not_counted(space):
    space.host(info_table("950", chips([0, -1, -1, 1])))
    assert [(device["id"], device["npu_id"]) for device in listed(space)] == [(0, 0), (1, 1)]


def test_detection_never_imports_torch_npu(space):
    space.host()
    poison = space.write("poison/torch_npu/__init__.py", "open('imported', 'w'); raise SystemExit(9)")
    space.env["PYTHONPATH"] = str(poison.parents[1])
    assert len(listed(space)) == 4
    assert lease(space, 2) == "0,1"
    assert not (space.root / "imported").exists()


def test_ids_ascend_in_numeric_order_within_the_inherited_ones(space):
    space.host(info_table("a2", chips(range(16))))
    assert lease(space, 4, ASCEND_RT_VISIBLE_DEVICES="11,10,9,8,2") == "8,9,10,11"


def test_accepted_health_and_the_ceiling_are_settings(space):
    space.host(info_table("a2", [Chip(0, health="Alarm"), Chip(1, health="Warning"), Chip(2, used=9000)]))
    space.configure("ascend", health=["OK", "Warning"], idle_memory_mb=10000)
    assert lease(space, 2) == "1,2"


class TestReportsFromAscendUsers:
    """Mistakes that other tools made on these recorded hosts."""

    @pytest.fixture
    def recorded(self, space, samples):
        def install(pattern, id_map=None, status=0):
            table = next((samples / "info").glob(f"{pattern}*.txt")).read_text()
            space.host(table, id_map and (samples / f"other/{id_map}.txt").read_text(), status)

        return install

    def test_a_310b_has_no_hbm_column(self, space, recorded):
        recorded("310b4-23.0.0-alarm")
        assert [(card["memory_used_mb"], card["memory_total_mb"]) for card in listed(space)] == [(3628, 15609)]
        space.configure("ascend", health=["Alarm"])
        assert lease(space, 1) == "0"

    def test_an_a3s_pid_belongs_to_one_die(self, space, recorded):
        recorded("a3-2card")
        assert [device["pids"] for device in listed(space)] == [[], [], [], [990711]]
        assert lease(space, 2) == "0,1"

    def test_a_half_busy_a3(self, space, recorded):
        recorded("a3-16die", "map-a3-16die")
        assert lease(space, 8) == "8,9,10,11,12,13,14,15"

    def test_a_950s_columns(self, space, recorded):
        recorded("950pr-1card", "map-950")
        assert [(card["id"], card["family"], card["free"]) for card in listed(space)] == [(0, "950", False)]

    def test_a_duos_npu_6_is_ids_0_and_1(self, space, recorded):
        recorded("310p3-duo-id6")
        assert [(device["npu_id"], device["id"]) for device in listed(space)] == [(6, 0), (6, 1)]
        assert lease(space, 1) == "0"

    def test_a_containers_npu_2_is_id_0(self, space, recorded):
        recorded("910b4-container-id2")
        assert lease(space, 1) == "0"
        assert set((space.bin / "calls").read_text().splitlines()) == {"info", "info -m"}

    def test_npu_4_of_3_and_4_is_id_1(self, space, samples):
        space.host(info_table("a2", [Chip(3, pids=[9]), Chip(4)]), (samples / "other/map-910b3-ids3-4.txt").read_text())
        assert lease(space, 1) == "1"

    @pytest.mark.parametrize(
        ("name", "status", "cure"),
        [
            ("err-8020", 172, "Another container"),
            ("err-8005", 187, "another container"),
            ("err-missing", 127, "LD_LIB"),
        ],
    )
    def test_errors(self, space, recorded, name, status, cure):
        recorded(name, status=status)
        space.cardlane("devices").expect(3, cure)
