"""Times the contenders on one case, in interleaved rounds."""

import statistics
from dataclasses import dataclass, field

import jobs
from peers import Notes, entries
from workers import Failure, Worker

_FINALISTS = 2  # of a contender's settings, after the first round
_OUT_OF_REACH, _SLOW = 4, 0.1  # a peer that takes this many times the fastest's time, and seconds, has one round


@dataclass
class Outcome:
    turns: dict = field(default_factory=dict)  # for each entry, the median time of each of its turns
    failures: dict = field(default_factory=dict)  # by the entry's key
    right: set = field(default_factory=set)  # the contenders that gave the right result with some setting

    def seconds(self, entry):
        return min(self.turns[entry])

    def ranked(self, *contenders):
        return sorted((entry for entry in self.turns if entry.contender in contenders), key=self.seconds)

    def noise(self, entry):
        return statistics.median(self.turns[entry]) / self.seconds(entry) - 1


class Track:
    """One worker for each contender, kept from case to case because importing PyTorch takes seconds."""

    def __init__(self, options):
        self._options = options
        self._workers = {name: Worker(TORCHINDUCTOR_FREEZING=str(int(name == "frozen"))) for name in options.only}

    def close(self):
        for worker in self._workers.values():
            worker.close()

    def race(self, case, seconds):
        notes, outcome, running = Notes(case, self._options.retry), Outcome(), []
        for contender in self._workers:
            candidates, failures = entries(contender, case, notes, self._options.compile_limit)
            outcome.failures |= failures
            running += self._admitted(self._promising(candidates, notes), case, notes, outcome)
        outcome.right = {entry.contender for entry in running}
        for round in range(self._options.rounds):
            for entry in running[:: -1 if round % 2 else 1]:
                if (time := self._job(entry, outcome, jobs.turn, seconds)) is not None:
                    outcome.turns.setdefault(entry, []).append(time)
            running = [entry for entry in running if entry in outcome.turns and self._stays(entry, outcome)]
        for entry in running if self._options.rounds else ():
            self._job(entry, outcome, jobs.trial)  # later calls take other paths than the first
        for worker in self._workers.values():
            if worker.is_running:
                worker(jobs.forget)
        return outcome

    def _promising(self, candidates, notes):
        """Leaves out settings that once took so much CPU time that even shared among the threads they would lose."""
        costs = [notes.get(entry.key, "cpu") or 0 for entry in candidates]
        most = max(_SLOW, 1.5 * self._options.threads * min(filter(None, costs), default=0))
        return [entry for entry, cost in zip(candidates, costs, strict=True) if cost <= most]

    def _admitted(self, candidates, case, notes, outcome):
        """Those that give the right result in time."""
        admitted, options = [], self._options
        for place, entry in enumerate(candidates):
            worker, is_lazy = self._workers[entry.contender], entry.contender not in ("iree", "eager")
            try:
                with notes.attempt(entry.key):
                    worker(jobs.prepare, entry.key, entry.make, case, is_lazy, limit=options.compile_limit)
                    cost = worker(jobs.trial, entry.key, limit=options.call_limit)
            except Failure as failure:
                outcome.failures[entry.key] = str(failure)
                if admitted and not worker.is_running:  # they went down with it
                    return self._admitted(admitted + candidates[place + 1 :], case, notes, outcome)
            else:
                notes.set(entry.key, "cpu", min(cost, notes.get(entry.key, "cpu") or cost))
                admitted.append(entry)
        return admitted

    def _job(self, entry, outcome, job, *arguments):
        try:
            return self._workers[entry.contender](job, entry.key, *arguments)
        except Failure as failure:
            outcome.failures[entry.key] = str(failure)
            outcome.turns.pop(entry, None)
            return None

    def _stays(self, entry, outcome):
        reach = max(_SLOW, _OUT_OF_REACH * min(map(outcome.seconds, outcome.turns)))
        is_finalist = entry in outcome.ranked(entry.contender)[:_FINALISTS]
        return entry.contender == "irnb" or (is_finalist and outcome.seconds(entry) <= reach)
