"""A thread for each host at work. Arguments: SCRIPT KEY KNOWN_HOSTS AT_ONCE PORT..."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fabric import Connection
from paramiko import Ed25519Key, HostKeys, RejectPolicy

script_file, key_file, known_hosts, at_once, *ports = sys.argv[1:]
script = Path(script_file).read_bytes()
login = {"pkey": Ed25519Key.from_private_key_file(key_file), "look_for_keys": False, "allow_agent": False}
host_keys = HostKeys(known_hosts)


def visit(port):
    with Connection("127.0.0.1", "root", int(port), connect_kwargs=dict(login)) as connection:
        name = f"[127.0.0.1]:{port}"
        connection.client.get_host_keys().add(name, "ssh-ed25519", host_keys[name]["ssh-ed25519"])
        connection.client.set_missing_host_key_policy(RejectPolicy())
        # Not `run`: that feeds standard input a byte at a time, and the script is too long for an argument.
        channel = connection.create_session()
        channel.exec_command("sh -s")
        channel.sendall(script)
        channel.shutdown_write()
        return channel.makefile().read()


with ThreadPoolExecutor(int(at_once)) as threads:
    sys.stdout.buffer.writelines(threads.map(visit, ports))
