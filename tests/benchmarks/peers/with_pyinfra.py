"""Through its API, which is lighter than its command. Arguments: SCRIPT KEY KNOWN_HOSTS AT_ONCE PORT..."""

from gevent import monkey

monkey.patch_all()

import sys  # noqa: E402
from pathlib import Path  # noqa: E402

from pyinfra.api import Config, Inventory, State  # noqa: E402
from pyinfra.api.connect import connect_all  # noqa: E402

script_file, key, known_hosts, at_once, *ports = sys.argv[1:]
script = Path(script_file).read_text()
login = {
    "ssh_hostname": "127.0.0.1",
    "ssh_user": "root",
    "ssh_key": key,
    "ssh_known_hosts_file": known_hosts,
    "ssh_strict_host_key_checking": "yes",
    "ssh_allow_agent": False,
    "ssh_look_for_keys": False,
}
inventory = Inventory(([(f"host{port}", {"ssh_port": int(port)}) for port in ports], login))
state = State(inventory, Config(PARALLEL=int(at_once)))
connect_all(state)
for _, output in state.pool.imap(lambda host: host.run_shell_command("sh -s", _stdin=script), inventory):
    print(output.stdout)
