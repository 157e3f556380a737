import pytest

from fleetcuda.remote import Fleet, Limits, Settings, UnreachableError, routes
from tests.support.sshd import SSHD, LibrarySsh, OpenSsh


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Keeps the developer's own SSH config, keys and agent out."""
    (tmp_path / "home/.ssh").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setattr(routes, "SYSTEM_CONFIG", tmp_path / "system_config")
    return tmp_path / "home"


@pytest.fixture
async def start(tmp_path):
    """Starts OpenSSH with extra settings, or the library's server."""
    servers = []

    async def start(*settings, kind=OpenSsh):
        if kind is OpenSsh and not SSHD:
            pytest.skip("OpenSSH's server is not installed; `make lab-tools` installs it")
        servers.append(await kind(tmp_path / f"server{len(servers)}").start(*settings))
        return servers[-1]

    yield start
    for server in servers:
        await server.stop()


@pytest.fixture(params=[OpenSsh, LibrarySsh])
async def server(request, start):
    return await start(kind=request.param)


async def run(host, script="echo hello", limits=None, **settings):
    async with Fleet(Settings(**settings)) as fleet, fleet.connect(host) as node:
        return await node.run(script, limits or Limits())


async def reaches(host, **settings):
    return (await run(host, **settings)).text == "hello\n"


async def refusal(host, **settings):
    with pytest.raises(UnreachableError) as raised:
        await run(host, **settings)
    return raised.value.reason
