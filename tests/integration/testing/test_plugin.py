def test_the_marker_fails_before_any_fixture_and_the_port_is_the_jobs(space):
    space.host()
    space.lane()
    space.write(
        "tests/test_a.py",
        """
        import os
        from pathlib import Path

        import pytest
        from cardlane.testing import leased_cards

        @pytest.fixture(scope="module")
        def engine():
            Path("started").touch()

        @pytest.mark.cards(4)
        def test_too_many(engine):
            pass

        @pytest.mark.cards("two")
        def test_bad_marker():
            pass

        @pytest.mark.cards(2)
        def test_fits(free_port):
            assert leased_cards() == (2, 3)
            assert 32 < free_port - int(os.environ["HCCL_IF_BASE_PORT"]) < 96
        """,
    )
    outcome = space.run("--", "--strict-markers", ASCEND_RT_VISIBLE_DEVICES="2,3")
    outcome.expect(1, "needs 4 cards, but the lease has 2")
    assert space.outcomes() == {"test_too_many": "error", "test_bad_marker": "error", "test_fits": "passed"}
    assert not (space.root / "started").exists()
