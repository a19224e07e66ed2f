from cardlane.testing import engine_settings


def test_a_tests_settings_override_the_backends(monkeypatch):
    monkeypatch.setenv("CARDLANE_ENGINE_SETTINGS", '{"extra": {"a": 1, "b": 1}, "dtype": "half"}')
    assert engine_settings(extra={"b": 2}, seed=3) == {"extra": {"a": 1, "b": 2}, "dtype": "half", "seed": 3}
