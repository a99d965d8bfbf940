"""Finds the first pass of a trace that changes what the program computes."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from irnb.abi import Parameters, with_weights
from irnb.dataflow import Dispatch, Graph
from irnb.debug.counterparts import compared_graph
from irnb.debug.memo import Memo
from irnb.debug.rounding import Agreement, Mismatch, Reference
from irnb.debug.showing import Finding
from irnb.debug.subjects import Subject, first_message
from irnb.dialects.func import TASK_COST
from irnb.ir import Error, ErrorList, Module, Resource, plural, verify
from irnb.ir.attributes import ELIDED, Blob
from irnb.ir.hexadecimal import Hex
from irnb.ir.ops import MALFORMED
from irnb.ir.progress import track
from irnb.trace import Step, Trace

Status = Literal["reference", "same", "rounding", "differs", "cannot run"]
_RESOURCE = re.compile(r'([\w.$-]+)"?: "0x(\w*)"')


@dataclass(frozen=True)
class StepCheck:
    """`same` and `rounding` compare with the last step that ran, and `error` with the reference."""

    index: int
    step: Step
    status: Status
    error: float = 0
    reason: str = ""


@dataclass(eq=False, repr=False)
class BadPass(Finding):
    """`checks` go as far as the first step that differs. `suspects` are the steps that may have caused that."""

    trace: Trace
    checks: list[StepCheck]
    suspects: list[StepCheck]
    mismatch: Mismatch | None
    notes: list[str]
    _subjects: tuple[Subject, Subject]  # the last that agreed, and the last that ran

    def __bool__(self) -> bool:
        return bool(self.suspects)

    @property
    def culprit(self) -> Step | None:
        """The bad pass, if there is one and it is known which."""
        return self.suspects[0].step if len(self.suspects) == 1 else None

    @property
    def index(self) -> int | None:
        """The culprit's place in the trace."""
        return self.suspects[0].index if len(self.suspects) == 1 else None

    @property
    def not_run(self) -> list[StepCheck]:
        return [check for check in self.checks if check.status == "cannot run"]

    @property
    def graph(self) -> Graph:
        """The dispatches of the last step that ran, with the measure `error`: how far each is from the step before."""
        return self._compared[0]

    @property
    def dispatch(self) -> Dispatch | None:
        """The node of `graph` at which the difference starts."""
        return self._compared[1]

    @cached_property
    def _compared(self) -> tuple[Graph, Dispatch | None]:
        return compared_graph(*self._subjects, has_culprit=bool(self))

    @property
    def headline(self) -> str:
        ran = [check for check in self.checks if check.status != "cannot run"]
        if not self:
            unchecked = f" {plural(len(self.not_run), 'step')} cannot be run." if self.not_run else ""
            if len(ran) == 1 and unchecked:
                return f"Nothing was compared: only {_name(ran[0])}, can be run.{unchecked}"
            return (
                f"No pass changes the results beyond rounding, from step {ran[0].index} to {ran[-1].index}.{unchecked}"
            )
        if self.culprit is not None:
            return f"The results first differ after {_name(self.suspects[0])}."
        return (
            f"The results first differ after one of {len(self.suspects)} passes, from {_name(self.suspects[0])}, "
            f"to {_name(self.suspects[-1])}. The steps between cannot be run."
        )

    @property
    def details(self) -> list[str]:
        return [self.checks[-1].reason, *self.notes] if self else self.notes


def _name(check: StepCheck) -> str:
    return f"step {check.index}, {'before ' * (check.step.when == 'before')}{check.step.name}"


def find_bad_pass(
    trace: Trace,
    /,
    *arguments: Any,
    entry: str | None = None,
    parameters: Any = None,
    random_weights: bool | int = False,
    **named: Any,
) -> BadPass:
    """Runs the steps of a trace on some inputs, and names the first whose results differ beyond rounding.

    The first step that runs is the reference. Options are as for `irnb.compile`.
    """
    if not isinstance(trace, Trace):
        advice = "get one from irnb.lower(module), irnb.load_log(path) or irnb.run_tool(tool, module)"
        raise Error(f"irnb.find_bad_pass takes a Trace, not a value of type {type(trace).__name__}; {advice}")
    search = _Search(trace, arguments, named, entry, Parameters(parameters), random_weights)
    # A bisection would miss a fault that a later pass undoes or hides, so every step that changed anything is run.
    for index in track(range(len(trace)), "Running steps"):
        if search.check(index).status == "differs":
            break
    return search.verdict()


class _Search:
    def __init__(
        self, trace: Trace, arguments: Any, named: Any, entry: str | None, parameters: Parameters, random_weights: Any
    ) -> None:
        self._trace, self._inputs, self._entry = trace, (arguments, named), entry
        self._parameters, self._random_weights = parameters, random_weights
        self._checks: list[StepCheck] = []
        self._suspects: list[StepCheck] = []
        self._ran: list[Subject] = []  # the first, and the last two
        self._references: dict[bool, Reference] = {}
        self._mismatch: Mismatch | None = None
        self._errors: list[Error] = []  # the first of each step, until one runs
        self._obstacles: dict[str, str] = {}  # the names of ops that can never run, and the reason to give
        self._blobs: dict[str, Blob] = {}
        self._unread = iter(trace)  # for their resources
        self._memo = Memo()
        self._listing = ""
        self._meaning: tuple[str, str] | None = None  # of the last step, unless that was known not to run
        self._outcome: list[np.ndarray] = []
        self._error = 0.0

    def check(self, index: int) -> StepCheck:
        step = self._trace[index]
        listing = step.after.listing
        is_same = bool(self._checks) and listing == self._listing
        obstacle = None if is_same else self._obstacle(listing)
        if not is_same:
            earlier, self._meaning = self._meaning, None if obstacle else _meaning(step, listing)
            is_same = not obstacle and earlier == self._meaning
        if is_same:
            last = self._checks[-1]
            check = StepCheck(index, step, "cannot run" if last.reason else "same", last.error, last.reason)
        else:
            check = StepCheck(index, step, "cannot run", reason=obstacle) if obstacle else self._run(index, step)
            self._suspects.append(check) if check.status in ("differs", "cannot run") else self._suspects.clear()
        self._listing = listing
        self._checks.append(check)
        return check

    def verdict(self) -> BadPass:
        self._memo.clear()  # the verdict's subjects would keep it
        if not self._ran:
            if not self._errors:
                raise Error("this trace has no step that can be run")
            commonest = Counter(error.message for error in self._errors).most_common(1)[0][0]
            cause = next(error for error in self._errors if error.message == commonest)
            raise ErrorList("no step of this trace can be run", [cause])
        suspects = self._suspects if self._checks[-1].status == "differs" else []
        if len(suspects) > 1:  # a log may print a part of the module anew, or spell it anew, with no change
            suspects = [one for one in suspects if one.step.changed] or suspects
        last_two = self._ran[-2:][0], self._ran[-1]
        return BadPass(self._trace, self._checks, suspects, self._mismatch, self._ran[0].notes, last_two)

    def _obstacle(self, listing: str) -> str | None:
        for name, reason in self._obstacles.items():
            if re.search(rf"{re.escape(name)}(?<=[ \"]{re.escape(name)})[ \"(<\[\n]", listing):
                return reason
        return None

    def _run(self, index: int, step: Step) -> StepCheck:
        try:
            subject = self._subject(step)
        except Error as error:
            self._errors += [] if self._ran else [error]
            return StepCheck(index, step, "cannot run", reason=first_message(error))
        if not self._ran:
            subject.given(*self._inputs)  # wrong inputs, or a fault on them, are no property of a step
            self._references[False], self._ran = subject.reference(), [subject]
            self._entry, self._outcome = subject.function.sym_name, subject.plain
            return StepCheck(index, step, "reference")
        first, ran = self._ran[0], self._ran
        self._ran = [first, self._ran[-1], subject]
        try:
            outcome = _compiled(subject) if step.language == "python" else self._interpreted(subject)
        except (Error, *MALFORMED) as error:  # between two passes, IR may break rules that the verifier does not know
            if isinstance(error, Error) and not _is_about_irnb(error):
                return StepCheck(index, step, "differs", 1, f"it faults, and the reference does not: {error.message}")
            self._ran = ran
            return StepCheck(index, step, "cannot run", reason=getattr(error, "message", repr(error)))
        if len(outcome) == len(self._outcome) and all(map(_is_same, outcome, self._outcome)):
            return StepCheck(index, step, "same", self._error)
        self._outcome = outcome
        if (is_demoted := first.is_wider_than(subject)) not in self._references:
            self._references[is_demoted] = first.reference(witness=subject)
        return self._judged(index, step, self._references[is_demoted].compare(outcome))

    def _interpreted(self, subject: Subject) -> list[np.ndarray]:
        """Loops are slow to interpret. If they are right when compiled, there is no need to."""
        if any(TASK_COST in op.attributes for op in subject.module.op.body.ops):
            with suppress(Error):
                if not self._references[False].compare(outcome := _compiled(subject)).mismatch:
                    return outcome
        return subject.run()

    def _judged(self, index: int, step: Step, agreement: Agreement) -> StepCheck:
        self._mismatch, self._error = agreement.mismatch, agreement.error
        if agreement.mismatch:
            return StepCheck(index, step, "differs", agreement.error, str(agreement.mismatch))
        return StepCheck(index, step, "rounding", agreement.error)

    def _subject(self, step: Step) -> Subject:
        if step.status in ("failed", "cut short"):
            raise Error("its pass failed" if step.failed else "its dump is cut short")
        module = step.module
        self._share_resources(module)
        verify(module.op)
        module = with_weights(module, self._parameters, self._random_weights)
        subject = Subject(module, self._entry, self._parameters, self._memo)
        try:
            subject.require_runnable()
        except ErrorList as errors:
            self._note_obstacles(errors)
            raise
        return subject.like(self._ran[0]) if self._ran else subject

    def _note_obstacles(self, errors: ErrorList) -> None:
        """Most of IREE's log is in dialects that only its runtime runs. Those steps are known without parsing."""
        for error in errors.errors:
            name = error.message.partition(":")[0]
            if name.startswith(("stream.", "hal.", "vm.")) and error.message.startswith(f"{name}: irnb cannot run"):
                self._obstacles[name] = error.message

    def _share_resources(self, module: Module) -> None:
        """A dump of one function names its resources, and only a dump of the module spells them."""
        for op in module.walk():
            for key, value in op.attributes.items():
                if not isinstance(value, Resource):
                    continue
                if value.blob.name == ELIDED and self._random_weights is not False:
                    raise op.error("its values were elided, and random ones would not be the same in each step")
                if value.blob.digits is not None:
                    self._blobs.setdefault(value.blob.name, value.blob)
                elif value.blob.name != ELIDED and (blob := self._blob(value.blob.name)):
                    op.attributes[key] = Resource(blob, value.type)

    def _blob(self, name: str) -> Blob | None:
        while name not in self._blobs and not self._parameters.has(None, name) and (step := next(self._unread, None)):
            if (start := (text := step.after.listing).find("dialect_resources")) >= 0:
                for entry in _RESOURCE.finditer(text, start):
                    self._blobs.setdefault(entry[1], Blob(entry[1], Hex(text, *entry.span(2))))
        return self._blobs.get(name)


def _meaning(step: Step, listing: str) -> tuple[str, str]:
    """A log prints a function without the aliases that it has in a dump of the module, which is no change."""
    return step.after.spelled_out, listing.partition("\n{-#")[2]


def _is_same(a: np.ndarray, b: np.ndarray) -> bool:
    return (a.shape, a.dtype) == (b.shape, b.dtype) and a.tobytes() == b.tobytes()


def _is_about_irnb(error: Error) -> bool:
    return "irnb can" in error.message or "not enough memory" in error.message


def _compiled(subject: Subject) -> list[np.ndarray]:
    from irnb.runtime import Program

    bound = subject.bound()
    program = Program(subject.module, subject.parameters, False)
    return subject.outcome(program[subject.function.sym_name](*(one for one in bound if one is not None)), bound)
