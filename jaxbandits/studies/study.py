"""A study file: TOML that holds the arguments of `simulate`."""

import importlib.resources
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pydantic

from jaxbandits.core.checks import as_integer, unknown
from jaxbandits.engine.play.keys import FIRST_PRIVATE_RUN
from jaxbandits.io.files import check_version, decoded, existing
from jaxbandits.studies.recipes import Recipes, Table

if TYPE_CHECKING:
    import networkx as nx

FORMAT_VERSION = 1
MAX_BYTES = 2**24


class _Tuning(pydantic.BaseModel, extra="forbid", strict=True):
    runs: object = None
    horizon: object = None
    variable: str | None = None
    maximise: bool = False


class _Schema(pydantic.BaseModel, extra="forbid", strict=True):
    """The file's layout. The values are checked by `simulate` and by the classes they go to."""

    format: int = FORMAT_VERSION
    title: str = ""
    horizon: object
    runs: object
    seed: object = 0
    record: object = 200
    trace: object = ()
    dtype: str = "float64"
    keep: str = "runs"
    jump: bool = True
    backend: str = "auto"
    settle: object = False
    tuning: _Tuning | None = None
    environment: Table | None = None
    environments: dict[str, Table] | None = None
    policy: Table | None = None
    policies: dict[str, Table] | None = None


class Study(NamedTuple):
    title: str
    text: str
    arguments: Table  # of `simulate`
    graph: "nx.Graph | None"  # the network, if there is just one
    tuning: Table | None  # the arguments of `tune`, if it comes first
    settling: Table | None  # those of `settle`, if the verdicts are to be settled


def built_in() -> dict[str, Path]:
    folder = Path(str(importlib.resources.files("jaxbandits.studies") / "builtin"))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def title_of(path: Path) -> str:
    return tomllib.loads(decoded(path))["title"]


def find(name: str) -> Path:
    """The file of that name, or else the built-in study."""
    if Path(name).is_file() or Path(name).suffix:
        return existing(name, MAX_BYTES)
    if name not in built_in():
        suggestion = unknown("the built-in study", name, built_in())
        raise ValueError(f"there is no file {name}, and {suggestion}")
    return built_in()[name]


def read_study(path: Path) -> Study:
    text, recipes = decoded(path), Recipes(path.resolve().parent)
    try:
        content = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    check_version(path, content.get("format", FORMAT_VERSION), FORMAT_VERSION)
    try:
        fields = dict(_Schema.model_validate(content))
        env = _one_or_named(recipes, fields, "environment", "environments")
        policy = _one_or_named(recipes, fields, "policy", "policies")
        settling = _settling(fields.pop("settle"))
    except pydantic.ValidationError as error:
        raise ValueError(f"{path}: {_explained(error)}") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error
    title, _ = fields.pop("title") or path.stem, fields.pop("format")
    same = recipes.graphs and all(g.adj == recipes.graphs[0].adj for g in recipes.graphs)
    graph = recipes.graphs[0] if same else None
    tuning = None
    if asked := fields.pop("tuning"):
        policy = policy if isinstance(policy, dict) else {content["policy"]["type"]: policy}
        tuning = {name: fields[name] for name in ("horizon", "seed", "dtype", "jump", "backend")}
        tuning |= asked.model_dump(exclude_none=True) | {"env": env, "policies": policy}
        if isinstance(tuning["horizon"], list):
            raise ValueError(f"{path}: with several horizons, [tuning] needs a horizon of its own")
    return Study(title, text, fields | {"env": env, "policy": policy}, graph, tuning, settling)


def _settling(given: object) -> Table | None:
    if isinstance(given, bool):
        return {} if given else None
    return {
        "max_runs": as_integer("settle, unless it is true or false,", given, 1, FIRST_PRIVATE_RUN)
    }


def _one_or_named(recipes: Recipes, fields: Table, one: str, many: str) -> object:
    single, named = fields.pop(one), fields.pop(many)
    if (single is None) == (named is None):
        raise ValueError(f"a study needs either one table [{one}], or tables [{many}.NAME]")
    if named is None:
        return recipes.build(one, single)
    return {name: recipes.build(f"{many}.{name}", recipe) for name, recipe in named.items()}


def _explained(error: pydantic.ValidationError) -> str:
    first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    where = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        known = _Tuning if first["loc"][1:] else _Schema
        return unknown("the key", first["loc"][-1], known.model_fields)
    if first["type"] == "missing":
        return f"the key {where!r} is needed, above the first table"
    if first["type"] in ("dict_type", "model_type"):
        return f"{where} must be a table, such as [environment] or [policies.NAME]"
    return f"{where}: {first['msg'].lower()}, got {first['input']!r:.60}"
