"""Root neither runs, nor hands to other users, what an ordinary user can change."""

import pytest

from tests.lab import layers
from tests.support.cases import HELPERS
from tests.support.cli import surveyed
from tests.support.fixing import fix_and_roll_back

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
        cp -aL /usr/local/cuda-13.0/bin /usr/local/cuda-13.0/nvvm /usr/local/cuda-13.0/include $site/nvidia/cu13
        rm -r /usr/local/cuda* /usr/bin/nvidia-smi
        for bus in 01 11; do load-nvidia --pci 0000:$bus:00.0 2e12 030000 nvidia; done
        echo '. ~/venv/bin/activate' >>.bashrc; chown -R ann: .
    """
    host = new_rack.add_host("a", [layers.toolkits("12.8", "13.0")], ANNS_ENVIRONMENT + setup, users=["ann"])

    def root_has_none():
        assert host.run('echo "[$TRITON_PTXAS_PATH]"', login=True).stdout == "[]\n"

    fix_and_roll_back(new_rack, host, "--playbook", "set-triton-ptxas", between=root_has_none)
