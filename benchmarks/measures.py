"""The tables. A ratio is a peer's figure over irnb's, so higher is better."""

import tempfile
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path

import contenders
import jobs
import machine
import workloads
from contenders import TITLES
from peers import Notes, entries
from race import Track
from tables import Table, duration, megabytes, ratio
from workers import Failure, new_worker

_WAIT_ROUNDS = 3


def _quicker(a, b):
    """The lower time, with the more of whatever was counted beside it."""
    return (min(a[0], b[0]), *map(max, a[1:], b[1:])) if isinstance(a, tuple) else min(a, b)


class Measures:
    def __init__(self, options):
        self._options = options
        self._track = Track(options)
        self._iree_winners, self._waits = {}, {}
        self.irnb_failed = False

    def close(self):
        self._track.close()

    @cached_property
    def _limits(self):
        return machine.limits(self._options.threads)

    @contextmanager
    def _table(self, title, names, *columns):
        table = Table(title, names, columns, self._options.markdown)
        yield table
        table.finish()

    def _failure(self, table, name, key, reason):
        self.irnb_failed |= key == "irnb"
        return table.failure(f"{name}, {key}", reason)

    def run_time(self, title, names):
        only, ratios = self._options.only, {}
        sizes = ["Sizes" + " " * 13] if any("." in name for name in names) else []
        columns = [*sizes, *map(TITLES.get, only), *(["IREE setting" + " " * 9] if "iree" in only else [])]
        with self._table(title, names, *columns, "Ratio", "Share of limit", "Noise") as table:
            for name in names:
                case = workloads.load(name)
                seconds = self._options.seconds or (0.15 if name in workloads.PROGRAMS else 0.02)
                outcome = self._track.race(case, seconds)
                best = {entry.contender: entry for entry in reversed(outcome.ranked(*only))}
                words = {} if self._options.rounds else dict.fromkeys(outcome.right, "right")
                for key, reason in outcome.failures.items():
                    words.setdefault(key.split()[0], self._failure(table, name, key, reason))
                cells = ["x".join(map(str, workloads.sizes(name))) if "." in name else "" for _ in sizes]
                cells += [duration(outcome.seconds(best[x])) if x in best else words[x] for x in only]
                if "iree" in only:
                    self._iree_winners[name] = best.get("iree")
                    cells.append(best["iree"].setting if "iree" in best else "")
                if own := best.pop("irnb", None):
                    if best:
                        ratios[name] = min(map(outcome.seconds, best.values())) / outcome.seconds(own)
                    share, limit = self._limits.share(case, outcome.seconds(own))
                    cells += [ratio(ratios[name]) if best else "", f"{share:.0%} {limit}", f"{outcome.noise(own):.0%}"]
                table.row(name, *cells)
            table.summarise(ratios)
            if self._options.rounds:
                table.note(f"Limits on {self._options.threads} threads: {self._limits}.")

    def _waits_of(self, name):
        """The least of each wait, by kind. irnb's are (seconds, kernels compiled, whether numba is loaded)."""
        if name not in self._waits:
            waits = self._waits[name] = {}
            for _ in range(_WAIT_ROUNDS):
                for who, measure in (("irnb", self._irnb_waits), ("iree", self._iree_waits)):
                    if (who == "irnb" or who in self._options.only) and f"{who} failure" not in waits:
                        try:
                            for kind, wait in measure(name):
                                waits[kind] = _quicker(wait, waits.get(kind, wait))
                        except Failure as failure:
                            waits[f"{who} failure"] = failure
        return self._waits[name]

    def _irnb_waits(self, name):
        case = workloads.load(name)
        with tempfile.TemporaryDirectory() as kernels:
            with new_worker(IRNB_CACHE_DIR=kernels) as worker:
                yield "start", worker(jobs.start_irnb)
                yield "first", worker(jobs.first_result_of_irnb, case)
                if "edit" in self._options.tables and name in workloads.MODELS:
                    yield "edit", worker(jobs.first_result_of_irnb, workloads.load(f"{name}.edited"))
            if "warm" in self._options.tables:
                with new_worker(IRNB_CACHE_DIR=kernels) as worker:
                    yield "warm", worker(jobs.first_result_of_irnb, case)

    def _iree_waits(self, name):
        if {"first", "edit"}.isdisjoint(self._options.tables):
            return
        with tempfile.TemporaryDirectory() as folder, new_worker() as worker:
            binary, limit = Path(folder) / "program.vmfb", self._options.compile_limit
            make = partial(jobs.compiled_by_iree, binary=binary, limit=limit)
            yield "iree start", worker(jobs.start_iree)
            yield "iree", worker(jobs.first_result, make, workloads.load(name))

    def _iree_wait(self, table, name):
        """Seconds for IREE's imports, and to compile with default flags and run. None if it fails or is left out."""
        waits = self._waits_of(name)
        if "iree failure" in waits:
            self._failure(table, name, "iree", waits["iree failure"])
        return (waits["iree start"], waits["iree"]) if "iree" in waits else None

    def _wait_rows(self, table, names, kind):
        for name in names:
            waits = self._waits_of(name)
            if "irnb failure" not in waits:
                yield name, waits
            else:
                table.row(name, self._failure(table, name, "irnb", waits["irnb failure"]))

    def first(self, names):
        columns = ["irnb", "Kernels", "IREE", "Ratio", "irnb with imports", "IREE with imports", "Ratio"]
        with self._table("First result, from text, with an empty kernel cache", names, *columns) as table:
            for name, waits in self._wait_rows(table, names, "first"):
                seconds, kernels, _ = waits["first"]
                iree = self._iree_wait(table, name)
                bare = _beside(seconds, iree and iree[1])
                table.row(
                    name, bare[0], str(kernels), *bare[1:], *_beside(seconds + waits["start"], iree and sum(iree))
                )

    def edit(self, names):
        names = [name for name in names if name in workloads.MODELS]
        with self._table("After editing one op", names, "Kernels", "irnb", "IREE", "Ratio") as table:
            for name, waits in self._wait_rows(table, names, "edit"):
                seconds, kernels, _ = waits["edit"]
                iree = self._iree_wait(table, name)
                table.row(name, str(kernels), *_beside(seconds, iree and iree[1]))

    def warm(self, names):
        columns = ["irnb with imports", "Kernels compiled", "numba imported"]
        with self._table("First result in a new process, with a warm kernel cache", names, *columns) as table:
            for name, waits in self._wait_rows(table, names, "warm"):
                seconds, kernels, has_numba = waits["warm"]
                table.row(name, duration(seconds), str(kernels), "yes" if has_numba else "no")

    def memory(self, names):
        only = [name for name in ("irnb", "iree") if name in self._options.only]
        columns = [f"{TITLES[name]}, {part}" for name in only for part in ("calls", "process")]
        with self._table("Peak memory", names, *columns) as table:
            for name in names:
                cells = []
                for contender in only:
                    try:
                        cells += map(megabytes, self._peaks(contender, workloads.load(name)))
                    except Failure as failure:
                        cells += [self._failure(table, name, contender, failure), ""]
                table.row(name, *cells)

    def _peaks(self, contender, case):
        if contender == "irnb":
            with new_worker() as worker:
                peaks = worker(jobs.peak_memory, contenders.irnb, case)
                if not worker(jobs.has_numba):
                    return peaks
            make = contenders.irnb  # again, now that the kernel cache is warm
        elif winner := self._iree_winners.get(case.name):
            make = winner.make
        else:
            notes = Notes(case)
            found, failures = entries(contender, case, notes, self._options.compile_limit)
            if not found:
                raise Failure(next(iter(failures.values())))
            make = min(found, key=lambda entry: notes.get(entry.key, "cpu") or float("inf")).make
        with new_worker() as worker:
            return worker(jobs.peak_memory, make, case)

    def load(self):
        with self._table("Loading the extension", ["%load_ext irnb"], "Least of 3", "Most of 3") as table:
            times = []
            for _ in range(3):
                with new_worker() as worker:
                    times.append(worker(jobs.load_extension))
            table.row("%load_ext irnb", duration(min(times)), duration(max(times)))

    def lowering(self):
        columns = ["4 layers", "40 layers", "Growth"]
        with self._table("Lowering a decoder", ["irnb.compile"], *columns) as table, new_worker() as worker:
            cases = [workloads.load(name) for name in ("layers4", "layers40")]
            rounds = [[worker(jobs.lowering, case) for case in cases] for _ in range(2)]
            for way, name in enumerate(["irnb.compile", "irnb.lower"]):
                few, many = (min(round[case][way] for round in rounds) for case in range(2))
                table.row(name, duration(few), duration(many), ratio(many / few))


def _beside(own, peer):
    return [duration(own), *([duration(peer), ratio(peer / own)] if peer else ["", ""])]
