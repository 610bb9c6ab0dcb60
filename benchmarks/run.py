"""Measure, and rewrite the tables and the plot of docs/performance.md. Use an idle Linux machine.

Name parts, such as `python benchmarks/run.py linucb scaling`, to redo only those.
"""

import os
import platform
import re
import sys
from pathlib import Path

import identification
import jax
import judging
import llvmlite
import numba
import reading
import scaling
import waiting
import workloads

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}; "
        f"device {jax.devices()[0].device_kind}; Python {platform.python_version()}, "
        f"JAX {jax.__version__}, llvmlite {llvmlite.__version__}, Numba {numba.__version__}."
    )


def plot():
    scaling.draw(PAGE.with_name("scaling.png"))
    return "![Cost and compile time against the dimension, the arms and the runs](scaling.png)"


PARTS = {
    "starting": waiting.starting,
    "compiling": waiting.compiling,
    "later": waiting.later,
    "linucb": workloads.linucb,
    "extremes": workloads.extremes,
    "noise": workloads.noise,
    "others": workloads.others,
    "identification": identification.identification,
    "cells": judging.many_cells,
    "ratios": workloads.ratios,
    "overhead": waiting.overhead,
    "processes": waiting.processes,
    "scaling": plot,
    "reading": reading.reading,
    "machine": machine,
}

if __name__ == "__main__":
    os.environ["JAXBANDITS_CACHE"] = "off"  # or a first call would find its kernel there
    for name in sys.argv[1:] or PARTS:
        print(content := PARTS[name](), end="\n\n", flush=True)
        marked = rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)"
        page = re.sub(marked, rf"\g<1>{content}\n\2", PAGE.read_text(encoding="utf-8"))
        PAGE.write_text(page, encoding="utf-8")
