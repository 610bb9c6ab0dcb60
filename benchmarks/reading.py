"""`read_table` beside `pandas.read_csv`, on tables of about 50 MB."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import jaxbandits as jb
from jaxbandits.studies.timing import race, table


def tables():
    rng = np.random.default_rng(0)
    yield "17 digits", pd.DataFrame(rng.normal(size=(255_000, 10))), {}
    yield "whole numbers", pd.DataFrame(rng.integers(10_000, size=(1_020_000, 10))), {}
    short = pd.DataFrame(rng.normal(size=(680_000, 10)).round(4))
    yield "decimal commas", short, {"sep": ";", "decimal": ","}
    logs = short.iloc[:, :8].mask(rng.uniform(size=(len(short), 8)) < 0.05)
    logs.insert(0, "region", rng.choice(["north", "south", "east", "west"], len(logs)))
    logs.insert(0, "id", [f"order-{i}" for i in range(len(logs))])
    yield "text, and missing cells", logs, {}
    yield "a blank last row", short.reindex(range(len(short) + 1)), {}


def reading():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, frame, options in tables():
            frame.add_prefix("column ").to_csv(path, index=False, **options)
            readers = (
                functools.partial(jb.read_table, path),
                functools.partial(pd.read_csv, path, **options),
            )
            (ours, theirs), _ = race(*readers, same_job=False)
            size = f"{path.stat().st_size / 1e6:.0f}"
            rows.append([name, size, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.1f}"])
    return table(["table", "MB", "`read_table`, s", "pandas, s", "ratio"], rows)
