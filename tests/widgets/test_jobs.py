import itertools

import pytest

import irnb
from irnb.ir.progress import Progress, report
from irnb.widgets.jobs import Job


def test_a_job_works_only_while_it_is_advanced_and_cleans_up_when_stopped():
    seen = []

    def endless():
        try:
            for done in itertools.count():
                seen[:] = [done]
                report(Progress("Counting", done))
        finally:
            seen.append("cleaned")

    job = Job(endless)
    assert seen == []
    first, second = job.advance(), job.advance()
    assert first.done < second.done == seen[0]
    assert job.advance(stop=True) is None and seen == [second.done, "cleaned"]
    with pytest.raises(irnb.Error, match="stopped"):
        job.result()
