"""Workloads that no inventory names, as an operator meets them: fixed only when asked, and never lost from view."""

import json
import shlex
import subprocess

import pytest

from tests.lab import builds, layers, practice
from tests.support.cases import HELPERS, build_case
from tests.support.cli import codes, fleetcuda, surveyed
from tests.support.fixing import endings, fix_and_roll_back, operate, planned, snapshot


def over_plain_ssh(rack, host, script):
    options = [
        "-F",
        "none",
        "-i",
        rack.identity_file,
        "-o",
        f"UserKnownHostsFile={rack.known_hosts}",
        "-p",
        str(host.port),
    ]
    return subprocess.run(["ssh", *options, "root@127.0.0.1", script], capture_output=True, text=True, timeout=300)


def test_the_founding_incident_is_mended_for_a_plain_ssh_command(new_rack):
    *_, stack, setup = practice.HOSTS["gpu05"]
    host = new_rack.add_host("gpu05", stack, setup)
    assert (
        "Failed to detect a default CUDA architecture" in over_plain_ssh(new_rack, host, builds.CMAKE_CONFIGURE).stderr
    )

    def configures():
        assert over_plain_ssh(new_rack, host, builds.CMAKE_CONFIGURE).returncode == 0

    fix_and_roll_back(new_rack, host, between=configures)


@pytest.mark.slow
def test_a_fix_for_plain_ssh_stands_before_the_early_return(new_rack):
    host = build_case(new_rack, "plain-ssh-with-only-cuda-home")
    assert over_plain_ssh(new_rack, host, "nvcc --version").returncode == 127

    def finds_nvcc():
        assert "release 13.0" in over_plain_ssh(new_rack, host, "nvcc --version").stdout

    fix_and_roll_back(new_rack, host, between=finds_nvcc)


def test_a_found_users_files_are_changed_only_when_asked(new_rack):
    setup = "useradd -m -s /bin/bash ann; echo 'export CUDA_HOME=/opt/gone' >>~ann/.bashrc"
    host = new_rack.add_host("host", [layers.toolkits("13.0")], practice.select("/usr/local/cuda") + f"\n{setup}")
    before = snapshot(host)

    unasked = fleetcuda("fix", new_rack.inventory, "--yes")

    assert "--workload ann" in unasked.stdout + unasked.stderr and snapshot(host) == before
    assert endings(operate(new_rack, "fix", "--workload", "ann")) == (0, {"host": "fixed"})
    assert "release 13.0" in host.check("su - ann -c 'bash -ic \"\\$CUDA_HOME/bin/nvcc --version\"'")
    assert host.check("stat -c %U ~ann/.bashrc") == "ann\n"


def test_a_crashed_service_is_never_called_resolved(new_rack):
    container = new_rack.add_container(new_rack.add_node("node"), 200, [layers.TORCH])
    container.write(
        "/srv/run.sh",
        f'#!/bin/sh\nexport CUDA_HOME=/opt/gone\nexec {layers.VENV}/bin/python -c "import signal; signal.pause()"\n',
    )
    container.write("/etc/systemd/system/serve.service", "[Service]\nExecStart=/bin/sh /srv/run.sh\n")
    container.check("systemctl start serve; until pgrep python; do sleep 0.05; done")
    assert codes(surveyed(new_rack.inventory)["node/200"]) == ["cuda-home-invalid"]
    fleetcuda("drift", new_rack.inventory)

    container.check("pkill -KILL python; until systemctl is-failed serve; do sleep 0.05; done")
    crashed = fleetcuda("drift", new_rack.inventory).stdout
    container.check("rm /etc/systemd/system/serve.service; systemctl daemon-reload; systemctl reset-failed")
    removed = fleetcuda("drift", new_rack.inventory).stdout

    assert "service-failed" in crashed and removed.count("out of view") == 2, crashed + removed
    assert "resolved" not in crashed + removed and "no error is left" not in crashed + removed


def test_remembered_traces_never_hide_a_change(new_rack):
    host = build_case(new_rack, "unknown-extension-needs-libnuma")
    place = "/usr/lib/x86_64-linux-gnu/libnuma.so.1"
    states = []
    for change in ("", "", f"echo 'int n;' | cc -shared -x c - -o {place}", "", f"rm {place}"):
        host.check(change)
        states.append(codes(surveyed(new_rack.inventory)["host"]))
    assert states == [["library-missing"], ["library-missing"], [], [], ["library-missing"]]


def test_remembered_traces_notice_a_library_that_goes_from_any_folder(new_rack):
    setup = """
    empty_venv; library /opt/a libcudart.so.13 libcudart.so.13; library $VENV/lib libnccl.so.2 libnccl.so.2
    echo 'int kernel;' | extension ops ops/_C.so /opt/a/*.13 $VENV/lib/*.2 '-Wl,-rpath,/opt/a:$ORIGIN/../../..'
    cp -a $VENV /srv/copy; rm /srv/copy/lib/libnccl.so.2
    """
    host = new_rack.add_host("host", [], HELPERS + setup, python=[layers.VENV, "/srv/copy"])

    def faulty():
        return sorted(each["subject"] for each in surveyed(new_rack.inventory)["host"]["findings"])

    assert faulty() == ["ops in /srv/copy"]
    host.check("rm -r /opt/a")
    assert faulty() == ["ops in /srv/copy", "ops in /srv/venv"]


@pytest.mark.slow
def test_a_second_survey_is_spared_the_tracing(new_rack):
    build_case(new_rack, "xformers-for-cuda-12")
    first, second = (fleetcuda("survey", new_rack.inventory, "--format", "json", "-vv") for _ in range(2))
    facts = [json.loads(each.stdout)["targets"][0]["facts"]["binaries"] for each in (first, second)]
    assert "FC_REMEMBERED=''" in first.stderr and "FC_REMEMBERED=''" not in second.stderr
    assert facts[0] == facts[1] != []


@pytest.mark.slow
def test_a_binary_that_a_user_can_change_is_not_traced_as_root(new_rack):
    host = build_case(new_rack, "unknown-extension-alone-in-its-environment")
    host.check(f"chmod 600 {layers.SITE}/solver/core.so")
    assert codes(surveyed(new_rack.inventory)["host"]) == ["library-missing"]

    host.check(f"chmod 777 {layers.SITE}/solver")  # now only nobody may trace it, and cannot read it

    assert codes(surveyed(new_rack.inventory)["host"]) == []


def test_no_name_in_a_users_environment_becomes_an_option_of_roots_programs(new_rack):
    host = new_rack.add_host(
        "host", setup="useradd -m ann; echo precious >/root/victim; python3 -m venv --without-pip ~ann/env"
    )
    site = "/home/ann/env/lib/python3.11/site-packages"
    host.write(f"{site}/y.dist-info/direct_url.json", "w /root/marker\n")
    host.write(f"{site}/z.dist-info/direct_url.json", '{"dir_info": {"editable": true}, "url": "file://-fprint"}\n')
    host.check(f"cd {site}; mv y.dist-info ./-fy.dist-info; ln -s /root/victim ./-maxdepth; chown -hR ann ~ann")

    surveyed(new_rack.inventory)

    assert host.check("cat /root/victim; ls /root") == "precious\nvictim\n"


def test_a_found_users_caches_are_left_alone_wherever_they_are(new_rack):
    setup = f"""{HELPERS}
        user bob; own_env bob; echo 'export TORCH_EXTENSIONS_DIR=/scratch/bob' >>~bob/.bashrc
        mkdir -p /scratch/bob/kernel; touch -d yesterday /scratch/bob/kernel/lock /scratch/bob/kernel/build.ninja
        rm "$SITE/torch/utils/cpp_extension.py"; chown -R bob /scratch/bob
    """
    new_rack.add_host("host", [layers.TORCH], setup)
    assert planned(new_rack) == planned(new_rack, "--workload", "root") == []
    assert planned(new_rack, "--workload", "bob") != []


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("export CUDA_DEVICE_ORDER=PCI_BUS_ID\r", "setting-malformed"),
        ("export CUDA_HOME=/usr/local/cuda\r", "cuda-home-invalid"),
        ("export CUDA_HOME='\"/usr/local/cuda\"'", "cuda-home-invalid"),
    ],
)
def test_quotes_and_a_carriage_return_are_part_of_a_value(new_rack, line, code):
    setup = f"{HELPERS}choose /usr/local/cuda; login {shlex.quote(line)}"
    new_rack.add_host("a", [layers.toolkits("13.0"), layers.TORCH], setup)

    assert codes(surveyed(new_rack.inventory)["a"]) == [code]
    assert ("\\r" in fleetcuda("survey", new_rack.inventory).stdout) == line.endswith("\r")


def test_etc_environment_is_read_as_pam_reads_it(new_rack):
    host = new_rack.add_host("a")
    lines = ['CC="gcc"\r', "CXX='g++'", "MAX_JOBS=4 ", "CUDAARCHS=90#Hopper", 'export CFLAGS="-O2" -g', "#TMPDIR=/no"]
    host.check(f"printf '%s\\n' {shlex.join(lines)} >/etc/environment")
    dump = "python3 -c 'import json, os; print(json.dumps(dict(os.environ)))'"
    real = json.loads(over_plain_ssh(new_rack, host, dump).stdout)

    (login,) = surveyed(new_rack.inventory)["a"]["facts"]["logins"]

    seen = {name: each["value"] for name, each in login["variables"].items() if name != "PATH"}
    assert seen == {name: real[name] for name in ("CC", "CXX", "MAX_JOBS", "CUDAARCHS", "CFLAGS")}


def test_an_environment_file_is_read_as_systemd_reads_it(new_rack):
    lines = ["http_proxy=http://proxy.example.com\r", "no_proxy=*\r", "CUDA_DEVICE_ORDER=PCI_\\", "BUS_ID\r"]
    setup = f"""{HELPERS}wheel gradio 5.0.0
        printf '%s\\n' {shlex.join(lines)} >/etc/serve.env
        cd /etc/systemd/system
        printf '%s\\n' '[Service]' "ExecStart=$IDLE_PYTHON" EnvironmentFile=/etc/serve.env >serve.service
    """
    container = new_rack.add_container(new_rack.add_node("node"), 200, [layers.TORCH], setup)
    container.check("systemctl start serve")

    seen = surveyed(new_rack.inventory)["node/200"]

    assert seen["facts"]["services"][0]["variables"]["CUDA_DEVICE_ORDER"]["value"] == "PCI_BUS_ID"
    assert codes(seen) == []
