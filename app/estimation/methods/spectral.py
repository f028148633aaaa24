"""What the methods that work on a positive definite form share: its pilot and its quadrature."""

import math
from typing import Literal

import numpy as np

from app.estimation.goal import Goal, Setting
from app.estimation.results import Diagnostics, Evidence, Notice
from app.estimation.sampler import Sampler
from app.estimation.tally import Tally
from app.linalg.lanczos import Lanczos, deeper
from app.linalg.lanes import LANES
from app.linalg.positive_form import PositiveForm, Preconditioner
from app.linalg.probes import Colours, ProbeLaw, draw_probes
from app.linalg.quadrature import PowerRule
from app.linalg.spectrum import MOST_STEPS, Bracket, Spectrum, survey
from app.linalg.types import EPSILON

Need = Literal["sum", "floor", "scatter"]
"""What a pilot must show of the eigenvalues: the sum of their logs, or also the least of them, or also their spread."""

_LEAST_PILOT_STEPS = 8


class SpectralDiagnostics(Diagnostics):
    preconditioner: Preconditioner
    """The one that was used."""
    operator: Literal["matrix", "gram"]
    """Whether the method ran on A, or on AᴴA because A is not definite."""
    definiteness: Evidence
    """How zero and negative eigenvalues of that operator were ruled out: by diagonal dominance, by probes, or not."""
    condition_bound: float | None
    """The ratio of the bounds on that operator's spectrum."""


def run_pilot(
    form: PositiveForm,
    setting: Setting,
    law: ProbeLaw,
    depth: int | Literal["auto"] = "auto",
    needs: Need = "sum",
    seconds: float = math.inf,
) -> Spectrum:
    """A depth that the user fixed also restrains the pilot."""
    goal = setting.goal
    affordable = max(form.operator.steps_within(min(seconds, setting.pilot_seconds)), _LEAST_PILOT_STEPS)
    most = min(affordable, MOST_STEPS if depth == "auto" else max(8 * depth, 256))

    def tolerance(estimate: float) -> float:
        return 0 if goal.samples or needs == "scatter" else float(Goal.tolerance(goal, estimate))

    return survey(form, law, setting.pilot_rng(), most, setting.budget, tolerance, sharp_floor=needs == "floor")


class SpectralSampler(Sampler):
    # After one step, the middle of a bracket hides half of the spread that a lone eigenvalue causes.
    least_steps = 2

    def __init__(self, spectrum: Spectrum, setting: Setting) -> None:
        self.spectrum, self.form, self.budget = spectrum, spectrum.form, setting.budget
        self.operator, self.preconditioner = self.form.operator, self.form.preconditioner
        self.unit = self.form.unit if spectrum.floor else None
        self.pilot_matvecs = LANES * spectrum.steps.depth * self.form.products_per_step
        affordable = self.operator.steps_within(setting.budget.seconds / 4)
        self.most_steps = max(min(affordable, MOST_STEPS), spectrum.steps.depth)

    def steps_for(self, allowance: float) -> float:
        return self.spectrum.depth_for(allowance / self.form.weight)

    def allows_single(self, allowance: float) -> bool:
        return self.spectrum.operator_within(allowance / self.form.weight).dtype == np.float32

    def quadrature(
        self,
        rng: np.random.Generator,
        law: ProbeLaw,
        count: int,
        rule: PowerRule,
        allowance: float,
        depth: int | Literal["auto"] = "auto",
        colours: Colours | None = None,
    ) -> tuple[Bracket, float]:
        """Bracket at least `count` new probes. Also return the machine precision used."""
        spectrum = self.spectrum
        allowance = max(allowance / self.form.weight, spectrum.rounding(EPSILON))
        operator = spectrum.operator_within(allowance)
        lanczos = Lanczos(operator, draw_probes(law, rng, operator.n, count, operator.dtype, colours), self.budget)
        if depth == "auto":
            steps = max(min(spectrum.depth_for(allowance), spectrum.steps.depth), self.least_steps)
            most = self.most_steps
        else:
            steps = most = depth
        while True:
            found = spectrum.bracket(lanczos.extend(steps), rule)
            if steps >= most or not allowance < found.half_width < math.inf:
                return found, float(np.finfo(operator.dtype).eps)
            steps = min(deeper(steps), most)

    def rounding(self, epsilon: float) -> float:
        return self.form.weight * self.spectrum.rounding(epsilon) + 8 * EPSILON * abs(self.form.log_factor)

    def spectral_fields(self) -> dict[str, object]:
        floor = self.spectrum.floor
        return {
            "preconditioner": self.form.preconditioner,
            "operator": "matrix" if self.form.root is None else "gram",
            "definiteness": "proved" if self.spectrum.proved else "estimated" if floor else "unknown",
            "condition_bound": self.spectrum.ceiling / floor if floor else None,
        }

    def warnings(self, tally: Tally) -> list[Notice]:
        return [] if self.spectrum.floor else [_NO_FLOOR]


_NO_FLOOR = Notice(
    code="possibly_singular",
    message="Products could not rule out a zero eigenvalue, so the estimate is an upper bound and the interval has no "
    "lower end. Use the exact method, or allow more depth and time.",
)
