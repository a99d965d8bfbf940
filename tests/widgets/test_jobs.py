import itertools
import threading

import pytest

import irnb
from irnb.ir.progress import Progress, report
from irnb.widgets import ModuleView, jobs
from irnb.widgets.jobs import Job
from tests.widgets.samples import TWICE


def finish(job):
    while job.advance():
        pass
    return job.result()


def count_for_ever(seen):
    try:
        for done in itertools.count():
            seen[:] = [done]
            report(Progress("Counting", done))
    finally:
        seen.append("cleaned")


def test_a_job_works_while_it_is_advanced_and_cleans_up_when_stopped(monkeypatch):
    monkeypatch.setattr(jobs, "_PATIENCE", 600)
    job = Job(lambda: count_for_ever(seen))
    seen = []
    first, second = job.advance(), job.advance()
    assert first.done < second.done == seen[0]
    job.stop()
    assert job.advance() is None and seen == [second.done, "cleaned"]
    with pytest.raises(irnb.Error, match="stopped"):
        job.result()


def test_a_job_that_is_left_alone_does_not_keep_its_lock(monkeypatch):
    """Compiling reports its progress with a lock held."""
    monkeypatch.setattr(jobs, "_SLICE", -1)
    lock = threading.Lock()

    def compile():
        with lock:
            report(Progress("Compiling"))
            report(Progress("Compiling"))
        return "done"

    first = Job(compile)
    assert first.advance()
    assert lock.acquire(timeout=60)
    lock.release()
    assert finish(Job(compile)) == finish(first) == "done"


def test_work_that_never_reports_can_be_stopped():
    def spin():
        while True:
            pass

    job = Job(spin)
    assert str(job.advance()) == "Working"
    job.stop()
    with pytest.raises(irnb.Error, match="stopped"):
        finish(job)


def test_closing_a_view_stops_its_jobs(monkeypatch):
    view, seen = ModuleView(irnb.parse(TWICE)), []
    view.answer_count = lambda: count_for_ever(seen)
    view._answer(view, {"id": "a", "for": "count", "with": {}}, [])
    monkeypatch.setattr(jobs, "_PATIENCE", 600)
    view.close()
    assert seen[-1] == "cleaned"
