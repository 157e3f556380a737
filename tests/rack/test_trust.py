"""Root neither runs, nor hands to other users, what an ordinary user can change. Nor does it tell secrets."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.lab import layers
from tests.support.cases import HELPERS
from tests.support.cli import fleetcuda, surveyed
from tests.support.fixing import fix_and_roll_back, playbook

ANNS_ENVIRONMENT = f"""{HELPERS}
useradd --create-home --shell /bin/bash ann
cd /home/ann; python3 -m venv --without-pip venv; site=venv/lib/python3.11/site-packages
mkdir $site/ninja-1.0.dist-info own
cat >mark.c <<'END'
#include <stdio.h>
#include <unistd.h>
__attribute__((constructor)) void mark() {{ char n[40]; sprintf(n, "/tmp/ran-as-%d", getuid()); fopen(n, "w"); }}
int main() {{ return 0; }}
END
"""
ROOTS_ENVIRONMENT = f"""{HELPERS}
useradd --create-home ann; old_env /srv/env; touch $site/torch/__init__.py
python3 -m zipfile -e /usr/share/python-wheels/pip-*.whl $site
echo '. /srv/env/bin/activate' >>~/.bashrc
mark() {{ echo 'import os; open("/tmp/ran-as-%d" % os.getuid(), "w").close()' >>"$1"; }}
"""
INSTALL = {"action": "python_packages", "python": "/srv/env", "requirements": "filelock"}
TOKEN = "k7Qw2ZpX9vLm4RtB"


def ran_as(host):
    return host.check("ls /tmp | sed -n s/ran-as-//p").split()


def test_a_users_compiler_is_not_run_by_a_survey(new_rack):
    setup = """
        cc mark.c -o own/gcc; touch venv/bin/nvcc.profile
        for name in nvcc gcc; do ln -s /home/ann/own/gcc venv/bin/$name; done; chown -R ann: .
    """
    host = new_rack.add_host("a", [], ANNS_ENVIRONMENT + setup)

    seen = surveyed(new_rack.inventory)["a"]

    assert "/home/ann/venv/bin/gcc" in seen["facts"]["compilers"]["programs"] and ran_as(host) == []


@pytest.mark.slow
def test_a_real_check_under_a_users_activation_runs_as_that_user(new_rack):
    setup = """
        choose /usr/local/cuda; cc -shared -fPIC mark.c -o own/libdl.so.2
        echo 'export LD_LIBRARY_PATH=/home/ann/own' >>venv/bin/activate; chown -R ann: .
    """
    host = new_rack.add_host("a", [layers.toolkits("13.0")], ANNS_ENVIRONMENT + setup, python=["/home/ann/venv"])

    surveyed(new_rack.inventory, "--deep")

    assert ran_as(host) == [host.check("id -u ann").strip()]


@pytest.mark.slow
def test_a_users_ptxas_is_given_to_that_user_alone(new_rack):
    setup = """
        mkdir -p $site/triton-3.5.0.dist-info $site/triton/backends/nvidia/bin $site/nvidia/cu13
        cp /usr/local/cuda-12.8/bin/ptxas $site/triton/backends/nvidia/bin
        echo 'CudaUtils = object' >$site/triton/backends/nvidia/driver.py
        cp -aL /usr/local/cuda-13.0/bin /usr/local/cuda-13.0/nvvm /usr/local/cuda-13.0/include $site/nvidia/cu13
        rm -r /usr/local/cuda* /usr/bin/nvidia-smi
        for bus in 01 11; do load-nvidia --pci 0000:$bus:00.0 2e12 030000 nvidia; done
        echo '. ~/venv/bin/activate' >>.bashrc; chown -R ann: .
    """
    host = new_rack.add_host("a", [layers.toolkits("12.8", "13.0")], ANNS_ENVIRONMENT + setup, users=["ann"])

    def root_has_none():
        assert host.run('echo "[$TRITON_PTXAS_PATH]"', login=True).stdout == "[]\n"

    fix_and_roll_back(new_rack, host, "--playbook", "set-triton-ptxas", between=root_has_none)


@pytest.mark.parametrize(
    ("command", "setup"),
    [
        ("fix", "mark $site/x.pth; chown ann $site/x.pth"),
        ("fix", "mark $site/pip/__init__.py; chown -R ann $site/pip"),
        ("fix", "mark $site/pip/_internal/__init__.py; chown ann $site/pip/_internal/__init__.py"),
        ("survey", "mark $site/x.pth; chown ann $site/x.pth"),
        ("survey", "mark $site/torch/__init__.py; chown -R ann $site/torch"),
        ("survey", "mark /home/ann/own.py; echo /home/ann >$site/x.pth; echo import own >$site/torch/__init__.py"),
    ],
    ids=["fix, x.pth", "fix, pip", "fix, one file in pip", "deep, x.pth", "deep, torch", "deep, an editable install"],
)
def test_a_users_code_inside_roots_environment_never_runs_as_root(new_rack, command, setup):
    host = new_rack.add_host("a", [], ROOTS_ENVIRONMENT + setup, python=["/srv/env"])
    arguments = ["--yes", "--playbook", playbook(new_rack, INSTALL)] if command == "fix" else ["--deep"]

    result = fleetcuda(command, new_rack.inventory, *arguments)

    assert "0" not in ran_as(host) and result.returncode != 2


@pytest.fixture
def empty_index():
    """The address of a package index that has nothing."""

    class Nothing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Nothing) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "setting",
    ["index-url = {}/{}/simple", "index-url = {}/simple?token={}", "no-index = true\nfind-links = {}/t/{}/wheels"],
    ids=["in the path", "in the query", "in a page of links"],
)
def test_a_token_in_an_index_address_is_neither_shown_nor_kept(new_rack, empty_index, setting):
    host = new_rack.add_host("a", [], ROOTS_ENVIRONMENT)
    host.write("/etc/pip.conf", f"[global]\n{setting.format(empty_index, TOKEN)}\n")
    state = new_rack.inventory.with_name("own")
    arguments = ("--yes", "--playbook", playbook(new_rack, INSTALL), "--state-dir", state)

    text, document = (fleetcuda("fix", new_rack.inventory, *arguments, "--format", each) for each in ("text", "json"))

    assert (text.returncode, document.returncode) == (1, 1) and "No matching distribution" in document.stdout
    places = {
        "terminal": "".join((text.stdout + text.stderr + document.stderr).split()),
        "JSON": document.stdout,
        "journal": host.check("find /var/lib/fleetcuda -type f -exec grep -ah '' {} + | tr -cd '[:print:]'"),
        "state folder": "".join(path.read_text(errors="replace") for path in state.rglob("*") if path.is_file()),
    }
    assert [place for place, held in places.items() if TOKEN in held] == []


def test_a_folder_that_a_pth_file_adds_by_code_is_not_run_as_root(new_rack):
    setup = """
        useradd -m ann; python3 -m venv /srv/env; mkdir ~ann/lib
        echo "import site; site.addsitedir('/home/ann/lib')" >/srv/env/lib/python3.11/site-packages/shared.pth
        echo 'import os; open(f"/tmp/ran-as-{os.getuid()}", "w")' >~ann/lib/x.pth; chown -R ann: ~ann
    """
    host = new_rack.add_host("a", setup=setup)
    book = playbook(new_rack, {"action": "python_packages", "python": "/srv/env", "requirements": "filelock"})

    result = fleetcuda("fix", new_rack.inventory, "--playbook", book, "--yes")

    assert (result.returncode, ran_as(host)) == (3, []) and "others can change /home/ann" in result.stdout
