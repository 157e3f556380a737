"""Takes off what terminals, journals and loggers put around a program's own words. Lines stay where they are."""

import re

# The escape character also appears spelled out: by JSON, Python, rsyslog and `cat -v`.
_ESCAPES = re.compile(
    r"(?:\x1b|\\u001[bB]|\\x1b|#033|\^\[)(?:\[[0-9;?]*+[A-Za-z]|\([A-Z]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\))"
)
_ESCAPE_STARTS = ("\x1b", "\\u001", "\\x1b", "#033", "^[")

# journalctl -o json, and docker's own log files.
_JSON_RECORD = re.compile(r'\n\{[^\n]*?"(?:MESSAGE|log)": ?"((?:[^"\\\n]|\\.)*+)"[^\n]*')

_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_DAY = r"(?:[A-Z][a-z]{2} )?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|\w{3} [ \d]\d |\d\d[-/]\d\d[T ])"
_STAMP = rf"(?:{_DAY})?{_TIME}(?:Z|[+-]\d\d:?\d\d| [A-Z]{{3,4}}(?= \S+ \S+:))?"
_PREFIXES = (
    # journalctl and syslog. systemd keeps its name, which marks where a service starts.
    rf"(?:{_STAMP}|\[ *\d+\.\d+\]|\d{{10}}\.\d+) \S+ (?:(?=systemd\[)|[^\s\[]+\[\d+\]:|kernel:)",
    rf"{_STAMP}(?: std(?:out|err) [FP])?",  # CI, docker and Kubernetes
    rf"\[{_STAMP}[^\]\n]{{0,24}}\]",  # SGLang, Jenkins and dmesg -T
    r"\[ *\d+\.\d+\]|NVRM:",  # dmesg
    r"#\d+ \d+\.\d+",  # docker build
    r"[\w.-]+ +\|(?= )",  # docker compose
    r"\[(?:rank\d+|[\w.]+:\d+)\]:?|\(\w+ pid=\d+\)",  # torchrun, vLLM and Ray
    rf"[IWEF]\d{{4}} {_TIME} +\d+ \S+\]",  # torch's own logging
    r"(?:DEBUG|INFO|WARNING|ERROR)(?= )",
)
_PREFIX = re.compile(rf"\n(?: *+(?:{'|'.join(_PREFIXES)}))++")


def clean(text: str) -> str:
    # A NUL is what is left of UTF-16 in the middle of a file, or of a log that was truncated while open.
    text = text.replace("\0", "")
    if any(start in text for start in _ESCAPE_STARTS):
        text = _ESCAPES.sub("", text)
    text = _JSON_RECORD.sub(r"\n\1", f"\n{text}")
    return _PREFIX.sub("\n", text)[1:].replace("\\n", " ")
