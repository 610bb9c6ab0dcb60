"""Parquet, ARFF and LIBSVM, which leave nothing to guess. Each is read by its own library."""

import io
import itertools
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from jaxbandits.io.datasets import from_extra
from jaxbandits.io.files import MAX_BYTES, check_size, decoded, lines_of

Reader = Callable[[Path, str], pd.DataFrame]
_LIBSVM_LINE = re.compile(r"[-+.,\de]+((\s+(qid|\d+):\S+)*)\s*", re.IGNORECASE)


def reader_for(path: Path, encoding: str, is_delimited: bool) -> Reader | None:
    """By the suffix. LIBSVM's files seldom have one, and are known by their first lines."""
    readers = {".parquet": _parquet, ".arff": _arff, ".libsvm": _libsvm, ".svm": _libsvm}
    if (suffix := path.suffix.lower()) in readers:
        return readers[suffix]
    if is_delimited or suffix.startswith(".xls") or suffix in (".ods", ".numbers"):
        return None
    lines = (x.partition("#")[0].strip() for x in itertools.islice(lines_of(path, encoding), 50))
    found = [_LIBSVM_LINE.fullmatch(line) for line in lines if line]
    return _libsvm if all(found) and any(x and x[1] for x in found) else None


def _parquet(path: Path, encoding: str) -> pd.DataFrame:
    from_extra("pyarrow")
    try:
        return pd.read_parquet(path, engine="pyarrow")
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} is not Parquet, or is damaged: {error}") from None


def _arff(path: Path, encoding: str) -> pd.DataFrame:
    from scipy.io.arff import loadarff

    text = io.StringIO(decoded(path, encoding))
    try:
        records, declared = loadarff(text)
    except (OSError, ValueError, IndexError, NotImplementedError, StopIteration) as error:
        line = text.getvalue().count("\n", 0, max(text.tell() - 1, 0)) + 1
        raise ValueError(
            f"{path} is not ARFF that SciPy reads, which has a value for each attribute in each "
            f"row, no string attribute and ASCII classes. It stopped at line {line}: {error!r}"
        ) from None
    table = pd.DataFrame(records, _row_numbers(len(records)))
    for name in (x for x in declared if declared[x][0] == "nominal"):
        values = pd.Series(records[name].astype(str), table.index)
        table[name] = values.mask(values == "?").astype("category")  # so {1,2,3} are no amounts
    return table.rename(columns=lambda name: name.strip("'\""))


def _libsvm(path: Path, encoding: str) -> pd.DataFrame:
    text = io.BytesIO(decoded(path, encoding).encode())
    try:
        features, labels = from_extra("sklearn.datasets").load_svmlight_file(text, zero_based=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{path} is not LIBSVM with one label in each row: {error}") from None
    check_size(path, 8 * features.shape[0] * features.shape[1], MAX_BYTES, "with its zeros")
    first = 0 if 0 in features.indices else 1  # scikit-learn writes from 0, and LIBSVM from 1
    names = [str(i) for i in range(first, features.shape[1])]
    table = pd.DataFrame(features[:, first:].toarray(), _row_numbers(len(labels)), names)
    table.insert(0, "label", labels.astype(int) if np.all(labels % 1 == 0) else labels)
    return table


def _row_numbers(count: int) -> pd.Index:
    return pd.RangeIndex(1, count + 1, name="row")
