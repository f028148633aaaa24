import argparse
import importlib.util
import json
import time
from pathlib import Path

FIGURES = Path(__file__).parents[1] / "docs" / "figures"


class Shared:
    """The folder of reference inputs named on the command line."""

    def __init__(self, description):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("folder", type=Path, help="holds workloads.py, cases.json and corpus/")
        self.folder = parser.parse_args().folder
        self.manifest = {entry["file"]: entry for entry in self.json("corpus/manifest.json")}

    def json(self, name):
        return json.loads((self.folder / name).read_text())

    def path(self, file):
        return self.folder / "corpus" / file

    def workloads(self):
        spec = importlib.util.spec_from_file_location("workloads", self.folder / "workloads.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def timed(function, *arguments, **options):
    started = time.perf_counter()
    value = function(*arguments, **options)
    return time.perf_counter() - started, value


def print_table(header, rows):
    for row in (header, ["---"] * len(header)):
        print("| " + " | ".join(row) + " |")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def save_figure(figure, name):
    FIGURES.mkdir(exist_ok=True)
    figure.savefig(FIGURES / name, dpi=110, bbox_inches="tight", metadata={"Software": None})
