"""A fabfile that uses fleetcuda's inventory. Try `fab --list`."""

from fabric import task

from fleetcuda.fabric import group, plan, show, survey  # noqa: F401 - fab finds the tasks here


@task
def release(context, inventory="inventory.toml", limit=""):
    """Print the host name and OS release of each selected host and container."""
    with group(inventory, limit or None) as targets:
        results = targets.run('. /etc/os-release && echo "$(hostname) $VERSION_ID"', hide=True, in_stream=False)
        for connection in targets:
            print(connection.target.name, results[connection].stdout.strip())
