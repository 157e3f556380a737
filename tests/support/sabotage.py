"""fleetcuda, but killed or cut off at one exact point.

SABOTAGE is "kill|cut before|after job|call N": the Nth detached job, or the Nth script that a run sends.
"""

import itertools
import os
import signal

from fleetcuda.cli import main
from fleetcuda.remedy.site import Site

HOW, WHEN, UNIT, NUMBER = os.environ["SABOTAGE"].split()
counter = itertools.count()
real_call = Site.call


def strike(site):
    print("struck", flush=True)
    if HOW == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    site.node._transport._connection.abort()


async def call(site, body, *arguments, **options):
    counts = site.run and (UNIT == "call" or "\nrun_job " in body) and not body.startswith(("hold_lock", "await_lock"))
    due = counts and next(counter) == int(NUMBER)
    if due and WHEN == "before":
        strike(site)
    reply = await real_call(site, body, *arguments, **options)
    if due and WHEN == "after":
        strike(site)
    return reply


Site.call = call
main()
