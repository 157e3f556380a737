"""How the driver reads CUDA_VISIBLE_DEVICES. `make gpu-check` holds these rules against a real one."""

import re
from collections.abc import Sequence

from fleetcuda.facts import Gpu

_NUMBER = re.compile(r"\s*([-+]?[0-9]{1,9})")
# Only after a whole UUID may anything else follow.
_UUID = re.compile(r"(?:GPU|MIG)([0-9a-f]{32}|[0-9a-f]+$)", re.IGNORECASE)


def is_by_uuid(entry: str) -> bool:
    return entry.startswith(("GPU-", "MIG-"))


def read_devices(value: str, gpus: Sequence[Gpu], uuids: Sequence[str]) -> tuple[list[int | str], str | None]:
    """Return the devices that the list names, and the entry at which the driver stops reading, if it does.

    The first entry decides whether the list holds numbers or UUIDs. Where `uuids` is empty, any UUID is believed.
    """
    devices: list[int | str] = []
    for entry in value.split(","):
        device = _by_uuid(entry, gpus, uuids) if is_by_uuid(value) else _by_number(entry, gpus)
        if device is None:
            return devices, entry
        devices.append(device)
    return devices, None


def _by_number(entry: str, gpus: Sequence[Gpu]) -> int | None:
    """Whatever follows the digits is ignored."""
    number = _NUMBER.match(entry)
    return int(number[1]) if number and 0 <= int(number[1]) < len(gpus) else None


def _by_uuid(entry: str, gpus: Sequence[Gpu], uuids: Sequence[str]) -> str | None:
    """The start of a UUID will do, in any case and with or without its dashes. Those of MIG instances are not known."""
    if entry.startswith("MIG-") and any(gpu.mig_enabled for gpu in gpus):
        return entry
    if not (is_by_uuid(entry) and (start := _digits(entry))):
        return None
    return next((each for each in uuids if _digits(each).startswith(start)), None) if uuids else start


def _digits(uuid: str) -> str:
    found = _UUID.match(uuid.replace("-", ""))
    return found[1].lower() if found else ""
