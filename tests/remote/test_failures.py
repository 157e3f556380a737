"""Hosts that refuse, hang, drop, flood or babble."""

import asyncio
import socket

import pytest

from fleetcuda.inventory import Host
from fleetcuda.remote import Limits, Reply, base_dialer
from tests.remote.conftest import refusal, run
from tests.support.sshd import free_port

every_transport = pytest.mark.parametrize("transport", ["ssh", "openssh", "local"], indirect=True)


@pytest.fixture
async def host(start, transport):
    return Host("here", "here", transport) if transport == "local" else (await start()).host()


async def test_a_closed_port(transport):
    assert (await refusal(Host("a", "127.0.0.1", transport, port=free_port()))).startswith("connection refused")


async def test_a_silent_port(transport):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        host = Host("a", "127.0.0.1", transport, port=silent.getsockname()[1])
        assert await refusal(host, connect_seconds=0.3) == "timed out: no answer within 0.3 s"


async def test_a_port_that_is_not_ssh(transport, monkeypatch):
    monkeypatch.setattr(base_dialer, "_BACKOFF_SECONDS", (0, 0))

    def answer(reader, writer):
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as web:
        host = Host("a", "127.0.0.1", transport, port=web.sockets[0].getsockname()[1])
        assert await refusal(host) == "the host closed the connection before login"


async def test_status_and_invalid_utf8_arrive(server):
    assert await run(server.host(), r"printf 'a\377b'; exit 7") == Reply("a\ufffdb", 7)


@every_transport
async def test_a_child_cannot_swallow_the_script(host):
    assert (await run(host, "cat; echo after")).text == "after\n"


@every_transport
async def test_a_child_left_behind_does_not_hold_the_reply(host):
    assert await run(host, "sleep 5 & echo hello", Limits(seconds=4)) == Reply("hello\n", 0)


@pytest.mark.parametrize("transport", ["ssh", pytest.param("openssh", marks=pytest.mark.slow), "local"], indirect=True)
@pytest.mark.parametrize(
    ("script", "limits", "why"),
    [
        ("echo early; sleep 4", Limits(silent_seconds=2), "hung: no output for 2 s"),
        ("echo early; while echo; do sleep 0.1; done", Limits(seconds=2), "did not finish within 2 s"),
        ("echo early; yes", Limits(output_bytes=1 << 20), "flooded: sent more than 1 MiB"),
        ("echo early; sleep 0.5; yes >&2", Limits(output_bytes=1 << 20), "flooded: sent more than 1 MiB"),
        ("echo early; kill -9 $$", Limits(), "the session ended early"),
    ],
)
async def test_a_script_that_does_not_end_well_has_no_status(host, script, limits, why):
    reply = await run(host, script, limits)
    assert (reply.text[:6], reply.exit_status, reply.cut_short) == ("early\n", None, why)


async def test_a_lost_connection_is_not_success(start):
    find_sshd = 'pid=$$; until ps -o comm= -p $pid | grep -q sshd; do pid=$(ps -o ppid= -p $pid | tr -d " "); done'
    reply = await run((await start()).host(), f"{find_sshd}; kill -9 $pid; sleep 2")
    assert (reply.exit_status, reply.cut_short) == (None, "the connection was lost")


async def test_a_login_script_that_prints_and_reads(start):
    server = await start("ForceCommand echo Welcome; read line; $SSH_ORIGINAL_COMMAND")
    assert await run(server.host()) == Reply("hello\n", 0)


async def test_a_login_script_that_complains_at_length(start):
    server = await start("ForceCommand seq 500000 >&2; $SSH_ORIGINAL_COMMAND")
    assert await run(server.host()) == Reply("hello\n", 0)


async def test_a_long_banner_with_no_line_break(start, tmp_path):
    (tmp_path / "banner").write_text("Permission denied (publickey). " * 500)
    assert await run((await start(f"Banner {tmp_path}/banner")).host()) == Reply("hello\n", 0)


async def test_an_account_that_runs_no_commands(start):
    server = await start("ForceCommand echo Please login as the user ubuntu")
    assert await refusal(server.host()) == "the shell did not run the script: Please login as the user ubuntu"
