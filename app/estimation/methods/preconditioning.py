"""The choice of a positive definite form and its preconditioner, by a pilot run on each that may pay."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Generic, Literal, TypeVar

from app.errors import ProblemError
from app.estimation.goal import Setting
from app.estimation.methods.spectral import Need, SpectralSampler, run_pilot
from app.linalg.lanes import LANES
from app.linalg.matrix import Matrix
from app.linalg.positive_form import PositiveForm, Preconditioner
from app.linalg.preconditioners.trials import WELL_CONDITIONED, Trial, direct_trials, gram_trials
from app.linalg.probes import ProbeLaw
from app.linalg.spectrum import IndefiniteError, Spectrum

Made = TypeVar("Made", bound=SpectralSampler)
PreconditionerChoice = Literal["auto", Preconditioner]

# Another preconditioner is tried if sampling with the best so far would take this many times as long as the trial.
_WORTH = 3.0
_LEAST_TRIAL_SECONDS = 0.02
_TRIAL_STEPS = 8
# No preconditioner is expected to beat the one before it by more.
_GREATEST_GAIN = 16

_NEEDS = {
    "elimination": "a sparse definite matrix that is not near singular",
    "sparse_inverse": "a sparse definite matrix",
    "vecchia": "a kernel or a dense definite matrix",
}


@dataclass(frozen=True)
class Search(Generic[Made]):
    """`make` turns a pilot's findings into a sampler, whose modelled time judges the preconditioner."""

    make: Callable[[Spectrum], Made]
    setting: Setting
    preconditioner: PreconditionerChoice
    law: ProbeLaw
    depth: int | Literal["auto"] = "auto"
    needs: Need = "sum"

    def direct(self, matrix: Matrix) -> Made:
        """Raises `IndefiniteError` unless the matrix may be definite."""
        self.setting.require_blocks(matrix.real_form().n)
        if matrix.definite_sign and (found := self._best(matrix, direct_trials)):
            return found
        raise IndefiniteError

    def gram(self, matrix: Matrix) -> Made:
        self.setting.require_blocks(matrix.real_form().n)
        if found := self._best(matrix, gram_trials):
            return found
        needs = _NEEDS.get(self.preconditioner, "a matrix that is not near singular")
        raise ProblemError(
            "method_not_applicable", f"The preconditioner {self.preconditioner} needs {needs}. Leave it on auto."
        )

    def either(self, matrix: Matrix) -> Made:
        """On A if it proves definite, and on AᴴA otherwise."""
        with suppress(IndefiniteError):
            return self.direct(matrix)
        return self.gram(matrix)

    def _best(self, matrix: Matrix, trials_of: Callable[..., list[Trial]]) -> Made | None:
        setting, step = self.setting, LANES * matrix.real_form().step_seconds
        trials = trials_of(matrix, None if self.preconditioner == "auto" else self.preconditioner, setting.budget)
        if self.preconditioner != "auto" and trials:
            setting.budget.require_memory(trials[0].cost.memory, "This preconditioner", "Leave it on auto.")
        waiting = [
            (trial, max(trial.cost.seconds + _TRIAL_STEPS * step, _LEAST_TRIAL_SECONDS))
            for trial in trials
            if (trial is trials[0] and self.preconditioner != "auto") or self._affords(trial)
        ]
        race = _Race(self)
        while waiting:
            trial, price = waiting.pop(0)
            if not race.would_gain_by(trial, price):
                continue
            setting.budget.overseer.expect(trial.cost.seconds)
            setting.budget.overseer.reserve(trial.cost.memory)
            if form := trial.build():
                stronger = [price for each, price in waiting if each.name != "jacobi"]
                race.enter(form, _WORTH * stronger[0] if stronger else race.seconds)
        return race.finish()

    def _affords(self, trial: Trial) -> bool:
        setting = self.setting
        if self.preconditioner == "auto" and setting.ratio_allows and trial.name not in setting.ratio_allows:
            return False
        return trial.cost.memory <= setting.budget.memory / 2 and trial.cost.seconds <= setting.pilot_seconds


class _Race(Generic[Made]):
    """A pilot that drags on gives way to the next preconditioner, and is taken up again at the end."""

    def __init__(self, search: Search[Made]) -> None:
        self._search, self._setting = search, search.setting
        self._best: Made | None = None
        self._unfinished: list[tuple[Spectrum, float]] = []
        self._matvecs, self.seconds = 0, math.inf

    def would_gain_by(self, trial: Trial, price: float) -> bool:
        if self._best and not _WORTH * price < self.seconds < _GREATEST_GAIN * self._setting.rival_seconds:
            return False
        if trial.name == "nystrom" and (self._best or self._unfinished):
            spectrum = self._best.spectrum if self._best else self._unfinished[-1][0]
            return spectrum.ceiling > WELL_CONDITIONED * float(spectrum.steps.alpha[0].mean())
        if trial.name == "sparse_inverse" and self._best:
            # Where rows are short enough to eliminate, it costs several times as much for the same accuracy.
            return self._best.spectrum.form.preconditioner != "elimination"
        return trial.name != "jacobi" or not self._best

    def enter(self, form: PositiveForm, patience: float) -> None:
        search = self._search
        spectrum = run_pilot(form, self._setting, search.law, search.depth, search.needs, patience)
        self._matvecs += LANES * spectrum.steps.depth * form.products_per_step
        if not spectrum.floor:
            self._unfinished.append((spectrum, patience))
        elif (seconds := (sampler := search.make(spectrum)).expected_seconds(self._setting)) < self.seconds:
            self._best, self.seconds = sampler, seconds

    def finish(self) -> Made | None:
        for spectrum, patience in self._unfinished[::-1]:
            if min(self.seconds / 8, self._setting.pilot_seconds) > 2 * patience:
                self.enter(spectrum.form, self.seconds / 8)
        if not self._best and self._unfinished:
            spectra = [spectrum for spectrum, _ in self._unfinished]
            self._best = self._search.make(min(spectra, key=_upper_bound))
        if self._best:
            self._best.pilot = replace(self._best.pilot, matvecs=self._matvecs)
        return self._best


def _upper_bound(spectrum: Spectrum) -> float:
    return spectrum.form.weight * float(spectrum.log_dets.mean()) + spectrum.form.log_factor
