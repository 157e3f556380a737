"""Keys and known hosts are parsed once. Arguments: SCRIPT KEY KNOWN_HOSTS AT_ONCE PORT..."""

import asyncio
import sys
from pathlib import Path

import asyncssh


async def main(script_file, key, known_hosts, at_once, *ports):
    script, slots = Path(script_file).read_bytes(), asyncio.Semaphore(int(at_once))
    options = asyncssh.SSHClientConnectionOptions(
        username="root",
        client_keys=asyncssh.load_keypairs(key),
        known_hosts=asyncssh.read_known_hosts(known_hosts),
        config=None,
        agent_path=None,
        x509_trusted_certs=None,
        gss_host=None,
        encryption_algs=["aes256-gcm@openssh.com"],
    )

    async def visit(port):
        async with slots, asyncssh.connect("127.0.0.1", int(port), options=options, config=None) as connection:
            sys.stdout.buffer.write((await connection.run("sh -s", input=script, encoding=None, check=True)).stdout)

    await asyncio.gather(*map(visit, ports))


asyncio.run(main(*sys.argv[1:]))
