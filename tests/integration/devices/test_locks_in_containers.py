"""Which containers are warned that they don't share the host's leases."""

import tempfile

import pytest

from cardlane.devices import locks


@pytest.fixture
def container_env(monkeypatch, tmp_path):
    """Return the variables of a container whose lease folder is its own."""
    monkeypatch.setattr(locks, "POD_FOLDER", str(tmp_path / "kubernetes.io"))
    with tempfile.TemporaryDirectory(dir="/dev/shm") as private:
        yield {"container": "podman", "CARDLANE_LOCK_DIR": private}


def test_an_ordinary_container_is_told_what_sharing_needs(container_env):
    warning = locks.CardLocks(container_env).sharing_warning()
    assert "--volume /run/lock/cardlane:" in warning
    assert "privileged" in warning


def test_a_pod_is_not_warned(container_env):
    assert locks.CardLocks({**container_env, "KUBERNETES_SERVICE_HOST": "x"}).sharing_warning() is None


def test_nor_is_a_login_to_a_pod_that_has_lost_the_pods_variables(container_env, tmp_path):
    (tmp_path / "kubernetes.io").mkdir()
    assert locks.CardLocks(container_env).sharing_warning() is None
