import getpass
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.alerts import URLS_VARIABLE, load_destinations
from fleetcuda.cli.alerting import AlertsFile, AlertWhen
from fleetcuda.cli.options import InventoryPath, Limit, ProbePlaybooks, StateDir, Sudo, Transport, spelled_out
from fleetcuda.cli.outputs import HtmlFile, PrometheusFile, ReportFiles
from fleetcuda.errors import InputError
from fleetcuda.history.location import short_name, state_root
from fleetcuda.history.outbox import AlertOn
from fleetcuda.inventory import Selection, load_inventory
from fleetcuda.probe import load_probes
from fleetcuda.schedule import Job, drift_command, parse_time_of_day, write_units


def schedule(
    inventory: InventoryPath,
    at: Annotated[str, typer.Option(metavar="HH:MM", help="The time of day, in this machine's zone.")] = "03:00",
    cron: Annotated[bool, typer.Option("--cron", help="Print a crontab line in place of units.")] = False,
    user: Annotated[bool, typer.Option("--user", help="Make units for `systemctl --user`.")] = False,
    write: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the units into this folder.")] = None,
    force: Annotated[
        bool, typer.Option("--overwrite", "--force", help="Replace units that are there and differ.")
    ] = False,
    limit: Limit = None,
    playbook: ProbePlaybooks = None,
    html: HtmlFile = None,
    prometheus: PrometheusFile = None,
    alerts_file: AlertsFile = None,
    alert_on: AlertWhen = AlertOn.CHANGE,
    state_dir: StateDir = None,
    transport: Transport = None,
    sudo: Sudo = None,
) -> None:
    """Print or write a systemd service and timer, or a cron line, for a nightly drift run. Starts nothing."""
    if cron and (write or user):
        raise InputError("--cron prints one line for `crontab -e`; --write and --user are for systemd")
    command = drift_command(
        inventory,
        state_dir=[state_root(state_dir)],
        html=[html],
        prometheus=[prometheus],
        alerts_file=[alerts_file],
        playbook=playbook or (),
        limit=limit or (),
        alert_on=[] if alert_on is AlertOn.CHANGE else [alert_on],
    ) + spelled_out(transport, sudo)
    fleet = load_inventory(inventory)
    # What would fail at night should fail now.
    Selection(limit or ()).check(fleet.targets)
    load_probes(playbook or ())
    ReportFiles(html, prometheus)
    if alerts_file:
        load_destinations(alerts_file)
    elif os.environ.get(URLS_VARIABLE):
        print(f"warning: the schedule will not have {URLS_VARIABLE}; give it --alerts-file", file=sys.stderr)

    owner = None if user else getpass.getuser()
    job = Job(f"fleetcuda-{short_name(fleet)}", fleet.name, command, parse_time_of_day(at), owner)

    if cron:
        sys.stdout.write(job.cron_line())
    elif write:
        systemctl = "systemctl --user" if user else "systemctl"
        print(*(f"Wrote {path}" for path in write_units(job, write, force)), sep="\n")
        print(f"To start it: {systemctl} daemon-reload && {systemctl} enable --now {job.name}.timer")
    else:
        sys.stdout.write("\n".join(f"# {name}\n{text}" for name, text in job.units().items()))
