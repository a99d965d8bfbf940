"""Times irnb beside IREE, PyTorch and torch.compile, checking every result. docs/performance.md has the method.

    python benchmarks/run.py                          every table
    python benchmarks/run.py resnet18 'conv_*.large'  the run times of some workloads
    python benchmarks/run.py bert --only irnb --tables first,edit

It needs Linux. The exit status is 1 if irnb failed on any workload.
"""

import argparse
import compileall
import os
import sys
import time
from contextlib import closing
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path

import workloads
from cases import CACHE
from contenders import TITLES
from measures import Measures
from workers import LOG

TABLES = ["run", "first", "edit", "warm", "memory", "tiny", "load", "lowering"]


def _some_of(choices):
    def parse(text):
        if unknown := set(text.split(",")) - set(choices):
            raise argparse.ArgumentTypeError(f"{', '.join(sorted(unknown))}: choose from {','.join(choices)}")
        return [choice for choice in choices if choice in text.split(",")]

    return {"type": parse, "metavar": ",".join(choices)}


def _parser():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("workloads", nargs="*", help="names, globs, ops without their size, or the groups programs, ops and fresh")
    add("--list", action="store_true", help="print the chosen workloads' names")
    add("--only", **_some_of(list(TITLES)), default=list(TITLES)[:4], help="contenders (default: all but frozen)")
    add("--tables", **_some_of(TABLES), help="default: all, or just run if workloads are named")
    add("--seed", type=int, default=9, help="of the fresh shapes")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every contender")
    add("--rounds", type=int, default=24, help="0 only fills the caches and checks the results")
    add("--seconds", type=float, help="of each turn (default: 0.15, or 0.02 for a single op)")
    add("--compile-limit", type=int, default=180, help="seconds of CPU time")
    add("--call-limit", type=int, default=10, help="seconds of CPU time")
    add("--retry", action="store_true", help="forget which peers failed or were too slow")
    add("--markdown", action="store_true", help="print the tables for docs/performance.md")
    return parser


def _matches(pattern, group, name):
    return pattern == group or fnmatchcase(name, pattern) or (group == "ops" and fnmatchcase(name, f"{pattern}.*"))


def _chosen(parser, options):
    """The workloads of each group. Fresh shapes must be asked for as such, so that tuning does not meet them."""
    groups = {"programs": workloads.PROGRAMS, "ops": workloads.SINGLE_OPS, "fresh": workloads.fresh_ops(options.seed)}
    chosen = set()
    for pattern in options.workloads or groups:
        searched = [group for group in groups if group != "fresh" or pattern == "fresh" or "seed" in pattern]
        if not (found := {name for group in searched for name in groups[group] if _matches(pattern, group, name)}):
            parser.error(f"no workload matches '{pattern}'; --list names them")
        chosen |= found
    return {group: [name for name in names if name in chosen] for group, names in groups.items()}


def _set_environment(threads):
    """For the workers, which inherit it."""
    for library in ("IRNB", "OMP", "MKL", "OPENBLAS"):
        os.environ[f"{library}_NUM_THREADS"] = str(threads)
    os.environ.setdefault("IRNB_CACHE_DIR", str(CACHE / "kernels"))
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=str(CACHE / "inductor"), TORCHINDUCTOR_COMPILE_THREADS="1")


def main():
    parser, start = _parser(), time.perf_counter()
    options = parser.parse_args()
    options.tables = options.tables or (["run"] if options.workloads else TABLES)
    chosen = _chosen(parser, options)
    names = [name for group in chosen.values() for name in group]
    if options.list:
        print("\n".join(names))
        return 0
    CACHE.mkdir(parents=True, exist_ok=True)
    LOG.write_text("")
    _set_environment(options.threads)
    compileall.compile_dir(Path(find_spec("irnb").origin).parent, quiet=1)  # as installing it would
    if (load := os.getloadavg()[0]) > len(os.sched_getaffinity(0)):
        print(f"The load average is {load:.1f}, so expect wrong times, above all for PyTorch.", file=sys.stderr)
    titles = ["Programs and models", "Single ops", f"Single ops at fresh shapes, from seed {options.seed}"]
    with closing(Measures(options)) as measures:
        for table in options.tables:
            if table == "run":
                for title, group in zip(titles, chosen.values(), strict=True):
                    if group:
                        measures.run_time(title, group)
            elif table == "tiny":
                measures.run_time("A tiny call", ["tiny"])
            elif table in ("load", "lowering"):
                getattr(measures, table)()
            else:
                getattr(measures, table)(names if options.workloads else chosen["programs"])
    print(f"Took {time.perf_counter() - start:.0f} s. Tracebacks are in {LOG}.", file=sys.stderr)
    return int(measures.irnb_failed)


if __name__ == "__main__":
    sys.exit(main())
