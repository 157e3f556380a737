"""python -m tests.agreement [SEED | FIRST-LAST]...: exits 1 if the survey and a real build disagree."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.table import Table

from tests.agreement.states import state_of
from tests.agreement.trial import try_state
from tests.agreement.verdicts import TOOLS, Result
from tests.lab import machine

DEFAULT_SEEDS = "1-200"


def seeds(text):
    first, _, last = text.partition("-")
    if not (found := range(int(first), int(last or first) + 1)):
        raise ValueError(text)
    return found


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.agreement", description=__doc__.partition(": ")[2])
    parser.add_argument("seeds", nargs="*", type=seeds, help=f"like 17 or {DEFAULT_SEEDS}, which is the default")
    parser.add_argument("--jobs", type=int, default=1, help="states to build at once")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the builds' outcomes there, and reuse them")
    parser.add_argument("--verbose", action="store_true", help="show every verdict, and what failed builds printed")
    options = parser.parse_args()
    if obstacle := machine.obstacle():
        parser.error(obstacle)

    states = [state_of(seed) for group in options.seeds or [seeds(DEFAULT_SEEDS)] for seed in group]
    trials = []
    with ThreadPoolExecutor(options.jobs) as pool:
        for trial in pool.map(partial(try_state, kept=options.keep), states):
            show(trial, options.verbose)
            trials.append(trial)
    summarise(trials)
    return any(trial.disagreements for trial in trials)


def show(trial, verbose):
    word = "DISAGREES" if trial.disagreements else trial.survey.result.name.lower()
    print(f"{trial.state.seed:5} {word:9} {trial.state}", flush=True)
    for verdict in [*trial.builds, trial.survey] if verbose else trial.disagreements:
        print(f"      {verdict.tool}: {verdict.result}")
        if verdict.words:
            print(f"        build:  {trial.outcomes[verdict.tool].output if verbose else verdict.words[-200:]}")
        for finding in verdict.findings:
            print(f"        survey: {finding.severity} {finding.code}: {finding.message}")


def summarise(trials):
    counts = Counter((each.result, each.tool) for trial in trials for each in (*trial.builds, trial.survey))
    table = Table("", *TOOLS, "survey", box=None)
    for result in Result:
        table.add_row(result, *(str(counts[result, tool]) for tool in (*TOOLS, "survey")))
    Console(width=130).print("", table, "")
    layouts = Counter(trial.state.layout for trial in trials)
    print("layouts:", ", ".join(f"{count} {layout}" for layout, count in layouts.most_common()))
    odd = [str(trial.state.seed) for trial in trials if trial.disagreements]
    print(f"{len(trials) - len(odd)} of {len(trials)} states agree in all of their builds")
    if odd:
        print(f"to look closer: python -m tests.agreement --verbose {' '.join(odd)}")


if __name__ == "__main__":
    sys.exit(main())
