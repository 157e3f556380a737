import getpass

import pytest

from fleetcuda.remote import Fleet, Limits, Settings, UnreachableError, routes
from tests.support.sshd import SSH, SSHD, LibrarySsh, OpenSsh, ssh_at_home

built_in_only = pytest.mark.parametrize("transport", ["ssh"], indirect=True)
openssh_only = pytest.mark.parametrize("transport", ["openssh"], indirect=True)
slow_with_openssh = pytest.mark.parametrize(
    "transport", ["ssh", pytest.param("openssh", marks=pytest.mark.slow)], indirect=True
)


@pytest.hookimpl(tryfirst=True)  # before -m selects by marker
def pytest_collection_modifyitems(items):
    """The system's ssh against the library's server adds little to it against its own."""
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        if SSHD and (params.get("server"), params.get("transport")) == (LibrarySsh, "openssh"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Keeps the developer's own SSH config, keys and agent out."""
    (tmp_path / "home/.ssh").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setattr(routes, "SYSTEM_CONFIG", tmp_path / "system_config")
    monkeypatch.setenv("PATH", ssh_at_home(tmp_path / "home", routes.SYSTEM_CONFIG))
    return tmp_path / "home"


@pytest.fixture(params=["ssh", "openssh"])
def transport(request):
    """Every test that starts a server runs with each client."""
    if request.param == "openssh" and not SSH:
        pytest.skip("OpenSSH's client is not installed")
    return request.param


@pytest.fixture
async def start(tmp_path, transport):
    """Starts OpenSSH with extra settings, or the library's server."""
    servers = []

    async def start(*settings, kind=OpenSsh):
        if kind is OpenSsh and not SSHD:
            pytest.skip("OpenSSH's server is not installed; `make lab-tools` installs it")
        servers.append(await kind(tmp_path / f"server{len(servers)}", transport).start(*settings))
        return servers[-1]

    yield start
    for server in servers:
        await server.stop()


@pytest.fixture(params=[OpenSsh, LibrarySsh])
async def server(request, start):
    return await start(kind=request.param)


async def behind(start, server, *settings):
    """A bastion that takes the server's key, and the jump that names it."""
    bastion = await start(*settings)
    bastion.authorized_keys.write_text(server.authorized_keys.read_text())
    server.known_hosts.write_text(server.known_hosts.read_text() + bastion.known_hosts_line)
    return bastion, f"{getpass.getuser()}@127.0.0.1:{bastion.port}"


async def run(host, script="echo hello", limits=None, **settings):
    async with Fleet(Settings(**settings)) as fleet, fleet.connect(host) as node:
        return await node.run(script, limits or Limits())


async def reaches(host, **settings):
    return (await run(host, **settings)).text == "hello\n"


async def refusal(host, **settings):
    with pytest.raises(UnreachableError) as raised:
        await run(host, **settings)
    return raised.value.reason
