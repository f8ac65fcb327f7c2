"""Writes the generated tables: python -m tools.architectures SCHEME [NAME ...]

Without names it derives every architecture that has no written table, and removes the tables of
those that it cannot derive any more.
"""

import argparse
import json
import warnings
from pathlib import Path

import diffusers
import transformers

from qlint.rules.checks.architecture.library import (
    FOLDER,
    GENERATED,
    generated_names,
    written_names,
)
from tools.architectures.derivation import derive
from tools.architectures.libraries import LIBRARIES


def render(table):
    """JSON with a line for each section and each module."""
    modules = [f'"{name}":{_compact(members)}' for name, members in table["modules"].items()]
    lines = [f'"{key}":{_compact(value)}' for key, value in table.items() if key != "modules"]
    return "{" + ",\n".join(lines) + ',\n"modules":{\n' + ",\n".join(modules) + "}}\n"


def _compact(value):
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scheme", choices=LIBRARIES)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    diffusers.logging.set_verbosity(diffusers.logging.CRITICAL)

    library = LIBRARIES[arguments.scheme]
    folder = Path(FOLDER, library.scheme, GENERATED)
    folder.mkdir(exist_ok=True)
    written = written_names(library.scheme)
    for name in arguments.names or sorted({*library.names(), *generated_names(library.scheme)}):
        path = folder / f"{name}.json"
        path.unlink(missing_ok=True)
        if name in written:
            continue
        try:
            path.write_text(render(derive(library(name))), "utf-8", newline="\n")
        except Exception as error:  # the libraries refuse a configuration in many ways
            print(f"{name} gets no table: {error!r:.200}")


if __name__ == "__main__":
    main()
