"""What one command printed on many targets."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from fleetcuda import hostsets
from fleetcuda.operations.executing import Execution, Reached
from fleetcuda.report.console import STYLES, plain
from fleetcuda.text import printable


def print_executions(console: Console, executions: Sequence[Execution]) -> None:
    """Print each distinct answer once, with its targets. The rare ones come last, where they are seen."""
    alike: dict[tuple[Reached, int | None, str | None, str], list[str]] = {}
    for each in executions:
        alike.setdefault((each.status, each.exit_code, each.reason, each.output), []).append(each.name)
    answers = sorted(alike.items(), key=lambda answer: (answer[0][1] != 0, -len(answer[1])))
    for (status, code, reason, output), names in answers:
        if status is Reached.FINISHED:
            verdict = plain(f"exit {code}", STYLES["error" if code else "ok"])
        else:
            verdict = plain(": ".join(filter(None, [status, reason])), STYLES[status])
        console.print(Text("  ").join([plain(_folded(names), "bold"), verdict]), soft_wrap=True)
        if output:
            console.file.write(_indented(output))


def print_line(name: str, line: str) -> None:
    """Print one line of live output. Of a progress bar, only the last state is shown."""
    shown = line.rstrip("\r").rpartition("\r")[2]
    print(f"{name}: {printable(shown.expandtabs())}", flush=True)


def _indented(output: str) -> str:
    """Indent output and escape all control characters but tabs, in one pass, since it may have millions of lines."""
    text = output.removesuffix("\n").replace("\r\n", "\n").removesuffix("\r")
    escapes = {ord(each): printable(each) for each in set(text) - {"\t"}}
    return "  " + text.translate(escapes | {ord("\n"): "\n  "}) + "\n"


def _folded(names: list[str]) -> str:
    unlisted = [name for name in names if name.endswith("*")]
    return ",".join(filter(None, [hostsets.fold(name for name in names if not name.endswith("*")), *unlisted]))
