import argparse
import importlib.util
import json
import re
import sys
import time
from pathlib import Path

from scipy.io import loadmat, mmread

FIGURES = Path(__file__).parents[1] / "docs" / "figures"


class Shared:
    """The folder of reference inputs."""

    def __init__(self, folder):
        self.folder = folder
        self.manifest = {entry["file"]: entry for entry in self.json("corpus/manifest.json")}

    @classmethod
    def from_command_line(cls, description):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("folder", type=Path, help="holds workloads.py, cases.json and corpus/")
        return cls(parser.parse_args().folder)

    def square_matrices(self):
        """The real-world matrices that have a reference determinant."""
        files = (file for file, entry in self.manifest.items() if file.startswith("matrices/") and "logabsdet" in entry)
        return {
            file: loadmat(self.path(file))["Problem"]["A"][0, 0] if file.endswith(".mat") else mmread(self.path(file))
            for file in files
        }

    def json(self, name):
        return json.loads((self.folder / name).read_text())

    def path(self, file):
        return self.folder / "corpus" / file

    def workloads(self):
        spec = importlib.util.spec_from_file_location("workloads", self.folder / "workloads.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


class Targets:
    def __init__(self):
        self.missed = []

    def check(self, met, fault):
        self.missed += [] if met else [fault]
        return "" if met else ", **missed**"

    def at_least(self, ratio, required, name):
        return f"{required}×" + self.check(ratio >= required, f"{name}: {ratio:.2f}×, not {required}×")

    def at_most(self, value, limit, name):
        return f"{limit}" + self.check(value <= limit, f"{name}: {value:.3g}, over {limit}")

    def exit(self):
        print("\n".join(self.missed) or "Every target is met.")
        sys.exit(bool(self.missed))


def peak_bytes(pid):
    """The most memory that a process has held, on Linux."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def forget_peak(pid):
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def figures(value, digits=3):
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def megabytes(size):
    return figures(size / 1e6, 2)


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
