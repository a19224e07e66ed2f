"""`cardlane devices`, and the ids that jobs get, with a stand-in npu-smi on PATH."""

import json

import pytest

from cardlane.backends.ascend import Ascend
from cardlane.config import AscendSettings, load_project
from cardlane.devices import npu_smi
from cardlane.errors import HostError
from cardlane.leases.card_pool import CardPool
from cardlane.scheduling.needs import Need
from support.in_process import InProcessCardlane
from support.tables import Chip, chips, id_map, info_table
from support.workspace import WITNESS, eventually, is_alive


@pytest.fixture
def cardlane(space, capfd):
    return InProcessCardlane(space, capfd)


@pytest.fixture
def listed(cardlane):
    """Return a function that gives the cards of `cardlane devices --json`."""
    return lambda: json.loads(cardlane("devices", "--json").expect(0).stdout)["devices"]


def lease(space, count, **more_env):
    """Lease cards as a run does, and return the ids that its job would get."""
    env = space.env | more_env
    project = load_project(space.root)
    pool = CardPool(Ascend(project, env, print), project.ascend, env, space.root, print)
    pool.refresh()
    leased = pool.leases.try_lease(Need(count), "a test")
    with leased.release:
        return pool.leases.variables(leased, env, space.root)["ASCEND_RT_VISIBLE_DEVICES"]


def test_json_and_table_need_no_config(space, cardlane, listed):
    space.host(info_table("a2", [Chip(3, pids=[71]), Chip(4)]), id_map([(3, 0, 1, "x"), (4, 0, 0, "x")]))
    shared = {
        "chip_id": 0,
        "name": "910B3",
        "family": "a2",
        "health": "OK",
        "memory_used_mb": 3400,
        "memory_total_mb": 65536,
    }
    assert listed() == [
        {"id": 1, "npu_id": 3, "pids": [71], "free": False, **shared},
        {"id": 0, "npu_id": 4, "pids": [], "free": True, **shared},
    ]
    cardlane("devices", ASCEND_RT_VISIBLE_DEVICES="1").expect(0, "in use by pid 71\n", "free; outside ASCEND_RT")


def test_no_npu_smi_means_no_cards(cardlane, listed):
    assert listed() == []
    cardlane("devices").expect(0, "No cards")


def test_device_nodes_without_npu_smi_are_an_error(tmp_path, monkeypatch):
    (tmp_path / "davinci_manager").touch()
    monkeypatch.setattr(npu_smi, "DEVICE_FOLDER", tmp_path)
    with pytest.raises(HostError, match="npu-smi is not on PATH"):
        npu_smi.detect_cards(AscendSettings(), {"PATH": str(tmp_path)})


@pytest.mark.parametrize(
    ("output", "status", "fragments"),
    [
        ("failed, because the device is used. ret is -8020", 172, ["status 172", "Another container uses the card"]),
        ("npu-smi: error while loading shared libraries: libc_sec.so", 127, ["libc_sec.so", "LD_LIBRARY_PATH"]),
        ("Segmentation fault", 0, ["can't be read", "Segmentation fault"]),
        ("", 0, ["can't be read", "(no output)"]),
        pytest.param("x" * 5000, 0, ["more than the limit"], id="long"),
    ],
)
def test_a_failing_npu_smi_is_exit_3(space, output, status, fragments, cardlane):
    space.host(output, status=status)
    cardlane("devices").expect(3, *fragments)
    with pytest.raises(HostError) as raised:
        lease(space, 1)
    for fragment in fragments:
        assert fragment in str(raised.value)


def test_a_run_never_falls_back_from_a_failing_npu_smi(space):
    space.host("Segmentation fault")
    space.run("--suite", "hccl").expect(3, "can't be read", "Segmentation fault", "COULD NOT RUN (ascend backend)")


def test_a_hanging_npu_smi_is_ended(space, cardlane):
    space.program(
        "npu-smi",
        """\
        #!/bin/sh
        sleep 600 &
        echo $! > pid
        wait
        """,
    )
    space.configure("ascend", npu_smi_timeout=0.5)
    cardlane("devices").expect(3, "hangs", "npu-smi-timeout")
    eventually(lambda: not is_alive(space.read("pid")))


def test_colours_and_odd_spaces_change_nothing(space, listed):
    space.host()
    clean = listed()
    lines = space.read(space.bin / "info").replace("NPU   Name", "NPU\xa0Name").splitlines()
    space.host("".join(f"\x1b[32m{line}\x1b[0m\r\n" for line in lines))
    assert listed() == clean


def test_an_unusable_950_is_not_counted(space, listed):
    space.host(info_table("950", chips([0, -1, -1, 1])))
    assert [(device["id"], device["npu_id"]) for device in listed()] == [(0, 0), (1, 1)]


def test_detection_never_imports_torch_npu(space):
    space.host()
    space.write("poison/torch_npu/__init__.py", "open('imported', 'w'); raise SystemExit(9)")
    space.env["PYTHONPATH"] = str(space.root / "poison")
    space.write("tests/test_witness.py", WITNESS)
    space.lane(cards=2)
    assert len(json.loads(space.cardlane("devices", "--json").expect(0).stdout)["devices"]) == 4
    space.run("--wait", 0).expect(0)
    assert space.leased_ids() == ["0,1"]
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
        def install(table_name, map_name=None, status=0):
            table = next((samples / "info").glob(f"{table_name}*.txt")).read_text()
            listing = None
            if map_name:
                listing = (samples / f"other/{map_name}.txt").read_text()
            space.host(table, listing, status)

        return install

    def test_a_310b_has_no_hbm_column(self, space, recorded, listed):
        recorded("310b4-23.0.0-alarm")
        assert [(card["memory_used_mb"], card["memory_total_mb"]) for card in listed()] == [(3628, 15609)]
        space.configure("ascend", health=["Alarm"])
        assert lease(space, 1) == "0"

    def test_an_a3s_pid_belongs_to_one_die(self, space, recorded, listed):
        recorded("a3-2card")
        assert [device["pids"] for device in listed()] == [[], [], [], [990711]]
        assert lease(space, 2) == "0,1"

    def test_a_half_busy_a3(self, space, recorded):
        recorded("a3-16die", "map-a3-16die")
        assert lease(space, 8) == "8,9,10,11,12,13,14,15"

    def test_a_950s_columns(self, recorded, listed):
        recorded("950pr-1card", "map-950")
        assert [(card["id"], card["family"], card["free"]) for card in listed()] == [(0, "950", False)]

    def test_a_duos_npu_6_is_ids_0_and_1(self, space, recorded, listed):
        recorded("310p3-duo-id6")
        assert [(device["npu_id"], device["id"]) for device in listed()] == [(6, 0), (6, 1)]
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
    def test_errors(self, recorded, name, status, cure, cardlane):
        recorded(name, status=status)
        cardlane("devices").expect(3, cure)


def test_an_id_map_that_lacks_a_card_once_is_asked_for_again(space, listed):
    space.host(info_table("a2", [Chip(3), Chip(4)]), id_map([(3, 0, 1, "x"), (4, 0, 0, "x")]))
    short_map = space.write("short-map", id_map([(3, 0, 1, "x")]))
    (space.bin / "npu-smi").rename(space.bin / "usual")
    script = f"""\
        #!/bin/sh
        [ "$*" = "info -m" ] && [ -f "{short_map}" ] && cat "{short_map}" && exec rm "{short_map}"
        exec usual "$@"
        """
    space.program("npu-smi", script)
    assert [card["id"] for card in listed()] == [1, 0]
