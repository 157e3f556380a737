"""The options for alerts, which `drift` takes and `schedule` passes on."""

from pathlib import Path
from typing import Annotated

import typer

from fleetcuda.alerts import URLS_VARIABLE
from fleetcuda.history.outbox import AlertOn

AlertsFile = Annotated[
    Path | None,
    typer.Option("--alerts-file", metavar="FILE", help=f"Apprise URLs, one a line; adds to {URLS_VARIABLE}."),
]
AlertWhen = Annotated[AlertOn, typer.Option("--alert-on", help="change: also when a target is lost or returns.")]
