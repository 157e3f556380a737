"""Fixes the errors that fleetcuda can fix: python fix_errors.py INVENTORY [LIMIT...]"""

import asyncio
import sys

from fleetcuda import api


async def main(path: str, *selection: str) -> int:
    inventory, limit = api.load(path), selection or None
    for result in await api.survey(inventory, limit):
        print(result.target.name, result.status, *(finding.code for finding in result.findings))

    planned = await api.plan(inventory, limit, errors_only=True)
    for name, finding in planned.unfixed:
        print(f"{name}: no fix for {finding.code}")

    applied = await api.apply(inventory, planned.plan, pace=api.Pace(canary=1, batch=4))
    for outcome in applied.outcomes:
        print(outcome.name, outcome.ending, outcome.reason)
    return 0 if applied.is_verified and not planned.left_out else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
