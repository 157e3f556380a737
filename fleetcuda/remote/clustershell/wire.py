"""ClusterShell's messages, to and from a gateway.

Its public API, Task, would send them for us, but could not keep this transport's promises:

- It unpickles whatever a gateway returns, so a gateway could run code on the controller.
- A gateway hands standard input to the command that started last, so one host could get another's script.

The protocol is private, so pyproject.toml admits only the versions that it is tested with.
"""

import base64
import io
import pickle
import xml.sax
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from ClusterShell import __version__
from ClusterShell.Communication import ConfigurationMessage, ControlMessage, MessageProcessingError, XMLReader

from fleetcuda.remote.clustershell.topology import Chain, as_tree

# Names for the two ends of a chain, which no machine is likely to have.
_ROOT, _LEAF = "fleetcuda-controller", "fleetcuda-host"
_OPENING = b"<channel"
_MAX_MESSAGE_BYTES = 1 << 20


class ProtocolError(Exception):
    pass


def greeting(chain: Chain) -> bytes:
    configuration = ConfigurationMessage(chain[0])
    configuration.data_encode(as_tree((_ROOT, *chain, _LEAF)))
    return b'%s version="%s">\n%s\n' % (_OPENING, __version__.encode(), configuration.xml())


def order(number: int, command: str, stdin: bytes, settings: Mapping[str, object]) -> bytes:
    """Encode the messages that run shell text on the last gateway. Send them whole, or another order gets the input."""
    start = {"cmd": command.replace("%", "%%"), "remote": False, "stderr": True, "timeout": None}
    actions = {"shell": start | {"taskinfo": settings, "invoke_gateway": ""}}
    if stdin:
        actions |= {"write": {"buf": stdin}, "eof": {}}
    lines = []
    for action, data in actions.items():
        message = ControlMessage(number)
        message.action, message.target = action, _LEAF
        message.data_encode(data)
        lines.append(message.xml() + b"\n")
    return b"".join(lines)


class Inbox:
    def __init__(self) -> None:
        self._reader = XMLReader()
        self._parser: Any = xml.sax.make_parser()
        self._parser.setContentHandler(self._reader)
        #: What a login script printed, until the gateway's first words.
        self._noise: bytes | None = b""
        self._unfinished = 0

    def messages(self, data: bytes) -> Iterator[Any]:
        """Yield the messages that `data` completes. Raises ProtocolError."""
        self._unfinished += len(data)
        if self._unfinished > _MAX_MESSAGE_BYTES:
            raise ProtocolError("it sent a message without an end")
        if self._noise is not None:
            self._noise += data
            if _OPENING not in self._noise:
                return
            data, self._noise = self._noise[self._noise.index(_OPENING) :], None
        try:
            self._parser.feed(data)
            if hasattr(self._parser, "flush"):  # a newer expat waits for more
                self._parser.flush()
        except (xml.sax.SAXException, MessageProcessingError, ValueError) as error:
            raise ProtocolError(f"it sent what is not ClusterShell's protocol: {error}") from None
        while self._reader.msg_available():
            self._unfinished = 0
            yield self._reader.pop_msg()


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"{module}.{name}")


def line_of(message: Any) -> bytes:
    """Return the line of output in a message, without running any code that its pickle names. Raises ProtocolError."""
    try:
        line = _DataOnly(io.BytesIO(base64.b64decode(message.data))).load()
    except Exception:  # pickle names no complete list
        line = None
    if not isinstance(line, bytes):
        raise ProtocolError("it sent something other than output")
    return line
