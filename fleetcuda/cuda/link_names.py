"""The links that make a pip or conda tree look as linkers expect."""

import re

from fleetcuda.cuda.search import system_libraries
from fleetcuda.facts import Facts, Toolkit


def missing_link_names(facts: Facts, toolkit: Toolkit, *, driver: bool) -> dict[str, str]:
    """Each link to add, and what it should point at. `driver` asks for libcuda.so too.

    Raises CannotTellError.
    """
    links = {}
    folder = f"{toolkit.root}/lib64"
    if not facts.real_folder(folder):
        if not facts.real_folder(f"{toolkit.root}/lib"):
            return {}
        links[folder] = "lib"
        folder = f"{toolkit.root}/lib"
    files = facts.folder(folder).files
    versioned = [name for name in files if re.fullmatch(r"libcudart\.so\.\d+", name)]
    if versioned and "libcudart.so" not in files:
        links[f"{folder}/libcudart.so"] = versioned[-1]
    # The driver's own library, so that the link is harmless even on a loader path.
    if driver and "libcuda.so" not in (*files, *facts.folder(f"{folder}/stubs").files):
        holders = (path for path in system_libraries(facts) if "libcuda.so.1" in facts.folder(path).files)
        if holder := next(holders, None):
            links[f"{folder}/libcuda.so"] = f"{holder}/libcuda.so.1"
    return links
