"""Results on disk: netCDF-4, which any netCDF reader opens, and never a pickle.

The root group is `Result.data`. Its attribute "experiment" is JSON that holds the settings and the
cases. Each array in them is stored in the group "inputs", and appears as {"__array__": name}.
"""

import json
import os

import numpy as np
import xarray as xr

from jaxbandits.io.files import check_version, existing, replacing
from jaxbandits.theory.case import Case, Record

FORMAT_VERSION = 1
_VERSION_ATTRIBUTE = "jaxbandits_format"


def write(
    path: str | os.PathLike[str], data: xr.Dataset, settings: Record, cases: list[Case]
) -> None:
    names: dict[int, str] = {}
    inputs = xr.Dataset()

    def refer(array: np.ndarray) -> dict[str, str]:
        if id(array) not in names:  # the cells of a sweep mostly share their arrays
            name = names[id(array)] = f"array{len(names)}"
            inputs[name] = [f"{name}_axis{axis}" for axis in range(array.ndim)], array
        return {"__array__": names[id(array)]}

    experiment = json.dumps({"settings": settings, "cases": list(map(vars, cases))}, default=refer)
    stamped = data.assign_attrs({_VERSION_ATTRIBUTE: FORMAT_VERSION, "experiment": experiment})
    with replacing(path) as draft:
        stamped.to_netcdf(draft, engine="h5netcdf")
        inputs.to_netcdf(draft, mode="a", group="inputs", engine="h5netcdf")


def read(path: str | os.PathLike[str]) -> tuple[xr.Dataset, Record, list[Case]]:
    path = existing(path)
    try:
        with xr.open_dataset(path, engine="h5netcdf") as data:
            if _VERSION_ATTRIBUTE not in data.attrs:
                raise ValueError(f"{path} is a netCDF file, but not a jaxbandits result")
            check_version(path, data.attrs.pop(_VERSION_ATTRIBUTE), FORMAT_VERSION)
            data.load()
        inputs = xr.load_dataset(path, group="inputs", engine="h5netcdf")
    except PermissionError:
        raise
    except OSError as error:
        raise ValueError(f"{path} is not a jaxbandits result, or is damaged: {error}") from error

    def resolve(node: Record) -> Record | np.ndarray:
        return inputs[node["__array__"]].values if node.keys() == {"__array__"} else node

    experiment = json.loads(data.attrs.pop("experiment"), object_hook=resolve)
    return data, experiment["settings"], [Case(**case) for case in experiment["cases"]]
