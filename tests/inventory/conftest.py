import os

import pytest


@pytest.fixture(autouse=True)
def _no_ansible_config(tmp_path_factory, monkeypatch):
    """Keeps the developer's own ansible.cfg and variables out."""
    for name in [name for name in os.environ if name.startswith("ANSIBLE_")]:
        monkeypatch.delenv(name)
    (empty := tmp_path_factory.mktemp("ansible") / "ansible.cfg").write_text("")
    monkeypatch.setenv("ANSIBLE_CONFIG", str(empty))
