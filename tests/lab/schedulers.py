"""The real Slurm and the real Kubernetes, on loopback ports."""

import json

from tests.lab import layers
from tests.lab.targets import ADDRESS, free_port

SLURM = layers.from_debian("slurm", "slurmctld slurmd slurm-client munge")
KUBERNETES = layers.from_conda_forge("kubernetes", "/opt/kubernetes", "kubernetes-server", "kubernetes-client", "etcd")

_SLURM_CONFIG = """ClusterName=lab
SlurmctldHost={first}({address})
SlurmctldPort={port}
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurm
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
GresTypes=gpu
"""


def _until(target, command):
    target.check(f"timeout 40 sh -c 'until {command}; do sleep 0.1; done' >/dev/null 2>&1")


def add_slurm_hosts(rack, partitions, setup="", **keys):
    """Start a host for each name in `partitions`, with slurmd. The first also has slurmctld."""
    hosts = [rack.add_host(name, [SLURM], setup, scheduler="slurm", **keys) for name in partitions]
    config = _SLURM_CONFIG.format(first=hosts[0].name, address=ADDRESS, port=free_port())
    config += "".join(f"NodeName={name} NodeAddr={ADDRESS} Port={free_port()}\n" for name in partitions)
    for partition in dict.fromkeys(partitions.values()):
        nodes = ",".join(name for name in partitions if partitions[name] == partition)
        config += f"PartitionName={partition} Nodes={nodes}\n"
    for host in hosts:
        host.write("/etc/slurm/slurm.conf", config)
        host.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n")
        host.check(f"sed -i s/127.0.1.1/{ADDRESS}/ /etc/hosts; mkdir /run/munge /run/slurm; munged --force")
        host.check("slurmctld; " * (host is hosts[0]) + "slurmd")
    _until(hosts[0], f"[ $(sinfo -hN -t idle -o %t | grep -cx idle) = {len(hosts)} ]")
    return hosts


class Kubernetes:
    """etcd and the API server, on a host of their own. No kubelet runs, so nodes and pods are only declared."""

    def __init__(self, rack, folder):
        etcd, peers, port = f"{ADDRESS}:{free_port()}", f"{ADDRESS}:{free_port()}", free_port()
        self._host = host = rack.add_machine("control-plane", [KUBERNETES])
        host.check(f"""
            cd /run; PATH=/opt/kubernetes/bin:$PATH; echo 'lab,admin,1,system:masters' >tokens; openssl genrsa >key
            etcd --data-dir etcd --listen-client-urls http://{etcd} --advertise-client-urls http://{etcd} \\
                --listen-peer-urls http://{peers} </dev/null >etcd.log 2>&1 &
            kube-apiserver --etcd-servers http://{etcd} --bind-address {ADDRESS} --secure-port {port} \\
                --advertise-address {ADDRESS} --endpoint-reconciler-type none --cert-dir certificates \\
                --token-auth-file tokens --service-account-issuer lab --service-account-key-file key \\
                --service-account-signing-key-file key --disable-admission-plugins ServiceAccount \\
                </dev/null >api.log 2>&1 &
        """)
        cluster = {"server": f"https://{ADDRESS}:{port}", "insecure-skip-tls-verify": True}
        config = {
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": "lab"}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
            "current-context": "lab",
        }
        host.write("/root/.kube/config", json.dumps(config))
        (folder / "kubeconfig").write_text(json.dumps(config))
        (folder / "kubectl").symlink_to(KUBERNETES.folder() / "opt/kubernetes/bin/kubectl")
        #: The variables under which a controller's kubectl reaches it.
        self.variables = {"KUBECONFIG": str(folder / "kubeconfig"), "PATH": f"{folder}:/usr/bin:/bin"}
        _until(host, "/opt/kubernetes/bin/kubectl get namespace default")

    def kubectl(self, arguments, stdin=""):
        return self._host.check(f"/opt/kubernetes/bin/kubectl {arguments}", stdin)

    def create(self, kind, name, metadata=(), status=None, **body):
        version = {"PodDisruptionBudget": "policy/v1"}.get(kind, "v1")
        self.kubectl(
            "create -f -",
            json.dumps({"apiVersion": version, "kind": kind, "metadata": {"name": name, **dict(metadata)}, **body}),
        )
        if status:
            self.set_status(kind, name, status)

    def set_status(self, kind, name, status):
        self.kubectl(f"patch {kind} {name} --subresource status --type merge -p '{json.dumps({'status': status})}'")

    def add_pod(self, name, node, managed=True):
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "set", "uid": "1", "controller": True}
        spec = {"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [{"name": "c", "image": "none"}]}
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        self.create("Pod", name, {"labels": {"app": name}, "ownerReferences": [owner] * managed}, status, spec=spec)
