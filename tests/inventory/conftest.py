import pytest


@pytest.fixture(autouse=True)
def _no_ansible_config(tmp_path_factory, monkeypatch):
    """Keeps the developer's own ansible.cfg out."""
    (empty := tmp_path_factory.mktemp("ansible") / "ansible.cfg").write_text("")
    monkeypatch.setenv("ANSIBLE_CONFIG", str(empty))
