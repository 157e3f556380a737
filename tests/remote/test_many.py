"""Jump hosts, and sshd's limits."""

import asyncio

from fleetcuda.remote import Fleet, Limits, Settings
from tests.remote.conftest import behind, reaches, refusal, slow_with_openssh
from tests.support.sshd import free_port, new_key, public


async def hello_from_all(hosts):
    async def hello(fleet, host):
        async with fleet.slot(host), fleet.connect(host) as node:
            return (await node.run("echo hello", Limits())).text

    async with Fleet(Settings()) as fleet:
        return await asyncio.gather(*(hello(fleet, host) for host in hosts))


@slow_with_openssh
async def test_handshakes_stay_under_max_startups(start):
    server = await start("MaxStartups 10:100:10")
    assert await hello_from_all(server.host(f"gpu{n}") for n in range(40)) == ["hello\n"] * 40
    assert "MaxStartups" not in server.log()


async def test_a_dropped_handshake_is_tried_again(start):
    server = await start("MaxStartups 3:100:3")
    assert await hello_from_all(server.host(f"gpu{n}") for n in range(6)) == ["hello\n"] * 6


@slow_with_openssh
async def test_one_connection_to_the_bastion_serves_all(start):
    server = await start()
    bastion, jump = await behind(start, server)
    assert await hello_from_all(server.host(f"gpu{n}", jump=jump) for n in range(25)) == ["hello\n"] * 25
    assert bastion.log().count("Accepted publickey") == 1


async def test_two_hops_from_the_config(start, home):
    server = await start()
    (first, _), (second, jump) = await behind(start, server), await behind(start, server)
    (home / ".ssh/config").write_text(
        f"Host edge\n  HostName 127.0.0.1\n  Port {first.port}\n"
        f"Host gpu01\n  HostName 127.0.0.1\n  ProxyJump edge,{jump}\n"
    )
    assert await reaches(server.host(address="gpu01"))
    assert [each.log().count("Accepted publickey") for each in (first, second)] == [1, 1]


async def test_a_bastion_that_takes_only_the_default_key(start, home):
    server = await start()
    bastion, jump = await behind(start, server)
    bastion.authorized_keys.write_text(public(new_key(home / ".ssh/id_ed25519")))
    assert await reaches(server.host(jump=jump))


async def test_a_bastions_key_is_verified(start):
    server = await start()
    _, jump = await behind(start, server)
    server.known_hosts.write_text(server.known_hosts_line)
    assert (await refusal(server.host(jump=jump))).startswith("jump host 127.0.0.1: unknown host key")


async def test_a_host_that_the_bastion_cannot_reach(start):
    server = await start()
    _, jump = await behind(start, server)
    assert "the jump host cannot reach it" in await refusal(server.host(jump=jump, port=free_port()))


async def test_more_scripts_than_sshd_has_sessions(start):
    server = await start("MaxSessions 2")
    async with Fleet(Settings(per_node=8)) as fleet, fleet.connect(server.host()) as node:
        replies = await asyncio.gather(*(node.run(f"sleep 0.1; echo {n}", Limits()) for n in range(12)))
    assert [reply.text for reply in replies] == [f"{n}\n" for n in range(12)]
