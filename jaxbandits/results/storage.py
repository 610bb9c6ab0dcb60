"""Results on disk: netCDF-4, which any netCDF reader opens, and never a pickle.

The root group is `Result.data`. Its attribute "experiment" is JSON that holds the settings and the
cases, whose arrays lie end to end in the group "inputs". After the netCDF data comes a digest of
it, which other readers ignore.
"""

import hashlib
import io
import json
import math
import os
from collections import defaultdict
from pathlib import Path
from urllib.parse import quote

import numpy as np
import xarray as xr

from jaxbandits.io.files import check_version, existing, replacing
from jaxbandits.results import migration
from jaxbandits.theory.case import Case, Record

FORMAT_VERSION = 3
_VERSION_ATTRIBUTE = "jaxbandits_format"
_DIGEST_MARK = b"\njaxbandits sha256 "
_ENDING_BYTES = len(_DIGEST_MARK) + 64


def write(
    path: str | os.PathLike[str], data: xr.Dataset, settings: Record, cases: list[Case]
) -> None:
    inputs = _Inputs()
    names = {_storable(str(name)): name for name in data.variables if _storable(str(name)) != name}
    experiment = {"settings": settings, "cases": list(map(vars, cases)), "names": names}
    text = json.dumps(experiment, default=inputs.refer)
    stamped = data.rename({name: stored for stored, name in names.items()})
    stamped = stamped.assign_attrs({_VERSION_ATTRIBUTE: FORMAT_VERSION, "experiment": text})
    with replacing(path) as draft:
        # HDF5 crashes the process when a write fails, so it writes to memory, and Python to disk.
        image = io.BytesIO()
        for part, mode, group in (stamped, "w", None), (inputs.dataset(), "a", "inputs"):
            # Beside a Dask client, `to_netcdf` would ask the cluster for a lock on the buffer.
            with xr.backends.H5NetCDFStore.open(image, mode, group=group, lock=False) as store:
                part.dump_to_store(store)
        image.seek(0, os.SEEK_END)
        image.write(_DIGEST_MARK + hashlib.sha256(image.getbuffer()).hexdigest().encode())
        draft.write_bytes(image.getbuffer())


def read(path: str | os.PathLike[str]) -> tuple[xr.Dataset, Record, list[Case]]:
    path = existing(path)
    has_digest = _check_digest(path)
    try:
        with xr.open_dataset(path, engine="h5netcdf") as data:
            if _VERSION_ATTRIBUTE not in data.attrs:
                raise ValueError(f"{path} is a netCDF file, but not a jaxbandits result")
            check_version(path, version := data.attrs.pop(_VERSION_ATTRIBUTE), FORMAT_VERSION)
            if version >= migration.FIRST_WITH_DIGEST and not has_digest:
                raise ValueError(
                    f"{path} is damaged, or another program changed it: its end is lost"
                )
            data.load()
        inputs = xr.load_dataset(path, group="inputs", engine="h5netcdf")
    except PermissionError:
        raise
    except (OSError, KeyError, RuntimeError) as error:
        raise ValueError(f"{path} is not a jaxbandits result, or is damaged: {error}") from error
    arrays = {str(name): x.values for name, x in inputs.items()}

    def resolve(node: Record) -> Record | np.ndarray:
        if node.keys() != {"__array__", "start", "shape"}:
            return node
        flat = arrays[node["__array__"]][node["start"] :]
        return flat[: math.prod(node["shape"])].reshape(node["shape"])

    experiment = json.loads(data.attrs.pop("experiment"), object_hook=resolve)
    experiment = migration.experiment(experiment, arrays, version)
    cases = [Case(**case) for case in experiment["cases"]]
    return data.rename(experiment["names"]), experiment["settings"], cases


class _Inputs:
    """One variable for each dtype, since each new variable takes HDF5 longer than the last."""

    def __init__(self) -> None:
        self._places: dict[int, Record] = {}
        self._parts: dict[str, list[np.ndarray]] = defaultdict(list)
        self._sizes: dict[str, int] = defaultdict(int)

    def refer(self, array: np.ndarray) -> Record:
        if id(array) not in self._places:  # the cells of a sweep mostly share their arrays
            name = array.dtype.name
            place = {"__array__": name, "start": self._sizes[name], "shape": array.shape}
            self._places[id(array)] = place
            self._parts[name].append(array.ravel())
            self._sizes[name] += array.size
        return self._places[id(array)]

    def dataset(self) -> xr.Dataset:
        joined = {name: np.concatenate(parts) for name, parts in self._parts.items()}
        return xr.Dataset({name: (f"{name}_entry", x) for name, x in joined.items()})


def _storable(name: str) -> str:
    """HDF5 reads a name as a path. Any that is not a plain word is stored as in a URL."""
    is_plain = name.replace(" ", "_").replace("-", "_").isidentifier()
    return name if is_plain else f"name {quote(name, safe='')}"


def _check_digest(path: Path) -> bool:
    """Whether the file ends in a digest. It is checked first, as HDF5 trusts what it reads."""
    with path.open("rb") as file:
        left = max(path.stat().st_size - _ENDING_BYTES, 0)
        file.seek(left)
        if not (ending := file.read()).startswith(_DIGEST_MARK):
            return False
        file.seek(0)
        digest = hashlib.sha256()
        while block := file.read(min(left, 2**22)):
            digest.update(block)
            left -= len(block)
    if ending != _DIGEST_MARK + digest.hexdigest().encode():
        raise ValueError(f"{path} is damaged: its contents have changed since it was saved")
    return True
