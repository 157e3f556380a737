"""The practice rack: healthy targets beside one for each way in which a toolchain is known to break."""

from tests.lab import cache
from tests.lab.layers import (
    BASE,
    DRIVER,
    FLASHINFER,
    PIP_CUDA_HOME,
    PIP_TOOLKIT,
    PROXMOX,
    TORCH,
    VENV,
    pip_install,
    toolkits,
)
from tests.lab.sandbox import PATH

NEWER_COMPILER = pip_install(
    "pip-newer-compiler",
    FLASHINFER,
    "nvidia-cuda-nvcc==13.2.78 nvidia-cuda-crt==13.2.78 nvidia-nvvm==13.2.78 nvidia-cuda-cccl==13.0.85",
)
NEWER_CICC = pip_install("pip-newer-cicc", NEWER_COMPILER, "nvidia-cuda-nvcc==13.0.88")


def select(cuda_home):
    """A setup script that selects a toolkit for every login."""
    return f"""
        echo 'export CUDA_HOME={cuda_home}' >/etc/profile.d/cuda.sh
        echo 'export PATH=$CUDA_HOME/bin:$PATH' >>/etc/profile.d/cuda.sh
    """


def serve(cuda_home):
    """A setup script that starts sglang.service, an idle program in the venv, with a toolkit selected."""
    return f"""
cat >/etc/systemd/system/sglang.service <<END
[Unit]
Description=Inference server

[Service]
Environment=CUDA_HOME={cuda_home}
Environment=PATH={cuda_home}/bin:{VENV}/bin:{PATH}
ExecStart={VENV}/bin/python -c "import signal; signal.pause()"

[Install]
WantedBy=multi-user.target
END
systemctl enable --now sglang.service
"""


CUDA_13_0 = "/usr/local/cuda-13.0"
REMOVE_CURAND_HEADERS = """
    dpkg --purge cuda-toolkit-13-0 cuda-libraries-dev-13-0 libcurand-dev-13-0
    apt-mark manual $(apt-mark showauto '*-13-0')
"""
ADD_LINK_NAMES = f"""
    ln -s lib {PIP_CUDA_HOME}/lib64
    ln -s libcudart.so.13 {PIP_CUDA_HOME}/lib/libcudart.so
    ln -s libcuda.so.1 /usr/lib/x86_64-linux-gnu/libcuda.so
"""
# Commands that sshd runs get it, and `pct exec` passes it on. No file that a login reads sets it.
LEAK_CUDA_HOME = "echo 'SetEnv CUDA_HOME=/usr/local/cuda-12.4' >/etc/ssh/sshd_config.d/cuda.conf"

HEALTHY = ("r1", "inference", [toolkits("13.0"), FLASHINFER], select(CUDA_13_0))
HOSTS = {  # name: rack, group, layers, setup
    "gpu01": HEALTHY,
    "gpu02": HEALTHY,
    "gpu03": HEALTHY,
    "gpu04": (
        "r1",
        "inference",
        [toolkits("12.8", "13.0"), FLASHINFER],
        select(CUDA_13_0) + REMOVE_CURAND_HEADERS,
    ),
    "gpu05": (
        "r2",
        "training",
        [toolkits("13.0"), TORCH],
        f"echo 'export CUDA_HOME={CUDA_13_0}' >>~/.bashrc",
    ),
    "gpu06": ("r2", "training", [toolkits("12.8"), TORCH], select("/usr/local/cuda-12.8")),
}
CONTAINERS = {  # id: layer, setup
    200: (NEWER_COMPILER, ""),
    201: (NEWER_CICC, ""),
    202: (PIP_TOOLKIT, ""),
    203: (PIP_TOOLKIT, ADD_LINK_NAMES),
}


def build_layers():
    """Build, side by side, whatever `populate` will need."""
    of_hosts = [layer for _, _, layers, _ in HOSTS.values() for layer in layers]
    cache.stack([BASE, DRIVER, PROXMOX, *of_hosts, *(layer for layer, _ in CONTAINERS.values())])


def populate(rack):
    for name, (place, group, layers, setup) in HOSTS.items():
        rack.add_host(name, layers, setup, rack=place, groups=[group], python=[VENV])
    node = rack.add_node("pve1", setup=LEAK_CUDA_HOME, rack="r2", groups=["proxmox"])
    for vmid, (layer, setup) in CONTAINERS.items():
        rack.add_container(node, vmid, [layer], setup + select(PIP_CUDA_HOME) + serve(PIP_CUDA_HOME))
    rack.add_container(node, 204, running=False)
