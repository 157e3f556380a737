"""The exports for a source build. Standard output is for `eval`, so all words for people go to standard error."""

from rich.console import Console

from fleetcuda.cuda.choice import available_toolkits
from fleetcuda.cuda.exports import interpreter_of
from fleetcuda.remote import shell
from fleetcuda.report.causes import Cause, print_cause
from fleetcuda.report.console import plain, print_indented, print_steps
from fleetcuda.report.formats import json_document
from fleetcuda.source_build import SourceBuild
from fleetcuda.text import listing
from fleetcuda.workloads.edits import export_prepended


def as_shell(build: SourceBuild) -> str:
    if not build.exports:
        return ""
    return shell.exports(build.exports.variables) + export_prepended("PATH", ":".join(build.exports.path))


def as_json(name: str, build: SourceBuild) -> str:
    env, toolkit = build.toolchain.workload.python, build.toolkit
    return json_document(
        target=name,
        toolkit={"root": toolkit.root, "version": toolkit.parts["nvcc"]} if toolkit else None,
        python=interpreter_of(env) if env else None,
        exports=build.exports.in_full(build.toolchain) if build.exports else {},
        findings=[finding.model_dump(mode="json") for finding in build.obstacles],
        install=build.install,
        notes=build.notes,
    )


def tell(console: Console, name: str, build: SourceBuild) -> None:
    if not build.toolkit:
        found = listing(f"{each.parts['nvcc']} in {each.root}" for each in available_toolkits(build.toolchain))
        print_indented(console, plain(f"{name} has no toolkit that fits {_needs(build)}.", "bold"), 0)
        print_steps(console, "found: ", [found or "none"], 2)
        print_steps(console, "fix:   ", build.install, 2)
        return
    print_indented(console, plain(f"{name}: nvcc {build.toolkit.parts['nvcc']}, for {_needs(build)}.", "dim"), 0)
    for note in build.notes:
        print_steps(console, "note: ", [note], 0)
    if build.obstacles:
        print_indented(console, plain("No exports get round this, so mend it first:", "bold"), 0)
    for finding in build.obstacles:
        print_cause(console, Cause(finding, (name,), (), evidence_varies=False))


def _needs(build: SourceBuild) -> str:
    toolchain, env = build.toolchain, build.toolchain.workload.python
    needs = [f"torch {env.torch.version} in {env.prefix}"] if env and env.torch else []
    needs += [f"compute capability {listing(toolchain.capabilities)}"] if toolchain.capabilities else []
    return listing(needs) or "any build"
