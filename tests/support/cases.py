"""The cases of tests/cases: building them on a rack, and holding findings against them."""

import tomllib
from pathlib import Path

from tests.lab import layers

TESTS = Path(__file__).parents[1]
RECORDED = TESTS / "recorded"
CASES = {
    name: case
    for file in sorted((TESTS / "cases").glob("*.toml"))
    for name, case in tomllib.loads(file.read_text()).items()
}

_NAMED = {
    "torch": layers.TORCH,
    "flashinfer": layers.FLASHINFER,
    "pip-toolkit": layers.PIP_TOOLKIT,
    "debian-packages": layers.DEBIAN_PACKAGES,
    "glibc-2.41": layers.NEWER_GLIBC,
}
HELPERS = rf"""
PIP_CUDA_HOME={layers.PIP_CUDA_HOME}
IDLE_PYTHON='{layers.VENV}/bin/python -c "import signal; signal.pause()"'
login() {{ printf '%s\n' "$1" >>/etc/profile.d/case.sh; }}
choose() {{ login "export CUDA_HOME=$1 PATH=$1/bin:\$PATH"; }}
wrapper() {{ printf '#!/bin/sh\nexec %s "$@"\n' "$2" >"$1"; chmod +x "$1"; }}
wheel() {{ mkdir "{layers.VENV}/lib/python3.11/site-packages/$1-$2.dist-info"; }}
old_env() {{
    python3 -m venv --without-pip "$1"
    site="$1/lib/python3.11/site-packages"
    mkdir "$site/torch" "$site/torch-2.10.0.dist-info"
    printf "__version__ = '2.10.0+cu128'\ncuda: Optional[str] = '12.8'\n" >"$site/torch/version.py"
}}
SITE={layers.VENV}/lib/python3.11/site-packages
offer_debian() {{ sh /usr/share/lab/offer-debian; }}
torch_is() {{
    rm -f "$SITE/torch/lib/libtorch_python.so" "$SITE"/torch-*.dist-info/RECORD
    printf "__version__ = '%s'\ncuda = %s\n" "$1" "$2" >"$SITE/torch/version.py"
}}
older_torch() {{ sed -i 's/_preload_cuda_deps(required=False)/pass/' "$SITE/torch/__init__.py"; }}
lists() {{ echo "$3,sha256=x,$(stat -c %s "$SITE/$3")" >>"$SITE/$1-$2.dist-info/RECORD"; }}
library() {{
    mkdir -p "$1"
    echo 'int placeholder;' | cc -shared -fPIC -x c - -Wl,-soname,"$2" -o "$1/$3"
    [ "$2" = "$3" ] || ln -s "$3" "$1/$2"
}}
gcc_limit() {{ sed -i "s/^#if __GNUC__ > .*/#if __GNUC__ > $2/" "$1/include/crt/host_config.h"; }}
machine_has() {{
    echo "MemTotal: $(($2 * 1048576)) kB" >/etc/meminfo && mount --bind /etc/meminfo /proc/meminfo
    printf '#!/bin/sh\necho %s\n' "$1" >/usr/bin/nproc
}}
unit() {{
    printf '%s\n' '[Service]' Type=exec "$@" >/etc/systemd/system/serve.service
    systemctl start serve
}}
"""


def layers_of(names):
    releases = [name for name in names if name not in _NAMED]
    return [*([layers.toolkits(*releases)] if releases else []), *(_NAMED[name] for name in names if name in _NAMED)]


def build_case(rack, name):
    case = CASES[name]
    stack, setup = layers_of(case.get("layers", [])), HELPERS + case.get("setup", "")
    if case.get("container"):
        return rack.add_container(
            rack.add_node("node", setup=case.get("node_setup", ""), **case.get("keys", {})), 200, stack, setup
        )
    return rack.add_host("host", stack, setup, gpu=case.get("gpu", True), **case.get("keys", {}))


def assert_as_expected(name, findings):
    """`findings` are as in the JSON output."""
    assert [f"{each['severity']} {each['code']}" for each in findings] == CASES[name]["findings"], findings
    for text in CASES[name].get("says", []):
        assert text in str(findings)
