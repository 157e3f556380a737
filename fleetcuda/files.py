"""Reads the files that people write, and writes those that other programs read meanwhile."""

import hashlib
import os
import re
import secrets
from pathlib import Path

import chardet

from fleetcuda.errors import InputError

MAX_BYTES = 16 * 1024 * 1024
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def read_text(path: Path) -> str:
    """Read a file, whichever encoding and line endings the editor chose. Raises InputError."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB")
    return re.sub(r"\r\n?", "\n", raw.decode(_encoding_of(raw), errors="replace"))


def rewrite(path: Path, text: str) -> None:
    """Replace a file's text, and keep its encoding and its line endings. Raises InputError."""
    raw = path.read_bytes()
    encoding = _encoding_of(raw)
    try:
        data = text.replace("\n", "\r\n" if "\r\n" in raw.decode(encoding) else "\n").encode(encoding)
    except UnicodeError:
        raise InputError(f"{path}: its encoding cannot hold this text; save the file as UTF-8") from None
    write_atomically(path, data)


def sha256_of(path: Path) -> str:
    """Hash a file without holding it in memory. Raises OSError."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_writable(path: Path) -> None:
    """Refuses a hopeless path before the work that would fill it. Raises InputError."""
    try:
        folder = path.resolve().parent
        if path.is_dir():
            raise InputError(f"{path}: is a folder; name a file")
        if not folder.is_dir():
            raise InputError(f"{path}: there is no folder {folder}")
        if not os.access(path if _is_device(path) else folder, os.W_OK):
            raise InputError(f"{path}: no permission to write there")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def write_atomically(path: Path, text: str | bytes) -> None:
    """Write a file so that a reader sees the old file or the new one, never a part. Raises InputError."""
    data = text if isinstance(text, bytes) else text.encode(errors="backslashreplace")
    try:
        if _is_device(path):
            path.write_bytes(data)
        else:
            _replace(path.resolve(), data)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def write_new(path: Path, text: str) -> None:
    """Write a file that must not exist yet, and leave no part of it on failure. Raises InputError."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        raise InputError(f"{path} already exists; name another file") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    try:
        write_atomically(path, text)
    except InputError:
        path.unlink(missing_ok=True)
        raise


def end_last_line(path: Path) -> None:
    """End a file with a line break, so that what is appended gets a line of its own. Raises OSError."""
    if path.exists() and path.read_bytes()[-1:] not in (b"", b"\n"):
        with path.open("a") as file:
            file.write("\n")


def _encoding_of(raw: bytes) -> str:
    """Plain ASCII counts as UTF-8. So does a file with control characters, for which chardet names no encoding."""
    found = chardet.detect(raw, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)["encoding"]
    return found if found and found != "ascii" else "utf-8"


def _is_device(path: Path) -> bool:
    """/dev/null and pipes must be written to, not replaced."""
    return path.exists() and not path.is_file()


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".fleetcuda-{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode & 0o777)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
