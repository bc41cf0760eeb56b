"""The rules of the layout, which CONTRIBUTING.md states."""

import ast
import collections
import graphlib
import importlib.util
from pathlib import Path

import pytest

import jaxtrip

PACKAGE = Path(jaxtrip.__file__).parent

# The parts of each package, lowest first. A part may import only from the lines before its own.
LAYERS = {
    "jaxtrip": ["core", "data", "trips hotels", "serving reporting", "cli", "main"],
    "jaxtrip.trips": [
        "config",
        "inputs",
        "model",
        "reranking",
        "workdir",
        "inference",
        "submission",
        "evaluation",
        "recommender",
        "comparison training",
    ],
    "jaxtrip.hotels": [
        "config",
        "demo reader",
        "inspection",
        "model",
        "training",
        "methods",
        "inference",
        "ranking",
        "evaluation",
        "workdir",
        "answering changes fit_run training_log",
        "holding_back",
        "recommender",
        "comparing fitting",
    ],
}


def module_name(file):
    return ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)


def imported_names(source, package):
    """The dotted names that a module of `package` imports, in any spelling and at any depth."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{alias.name}" for alias in node.names)


def all_imports():
    for file in PACKAGE.rglob("*.py"):
        module = module_name(file)
        for name in imported_names(file.read_text("utf-8"), module.rpartition(".")[0]):
            yield module, name


def crossing(importer, imported):
    """The package in which the two names part ways, and the part of it that each is in."""
    ours, theirs = importer.split("."), imported.split(".")
    for depth, (our_part, their_part) in enumerate(zip(ours, theirs, strict=False)):
        if our_part != their_part:
            return ".".join(ours[:depth]), our_part, their_part
    return None, None, None


def runs_upwards(importer, imported):
    package, ours, theirs = crossing(importer, imported)
    if package not in LAYERS:
        return False
    level = {part: n for n, layer in enumerate(LAYERS[package]) for part in layer.split()}
    # A name such as jaxtrip.train is not a part. It may stand for anything below the commands.
    return level.get(theirs, level.get("serving", len(level))) >= level[ours]


def test_imports_run_one_way():
    assert [pair for pair in all_imports() if runs_upwards(*pair)] == []


@pytest.mark.parametrize(
    "line",
    [
        "import jaxtrip.trips.training.loop",
        "import jaxtrip.hotels.config as config",
        "from jaxtrip import cli",
        "from jaxtrip import train",
        "from jaxtrip.trips import recommender",
        "from ..training import loop",
        "from ... import hotels",
        "def late():\n    from ..workdir import Workdir",
    ],
)
def test_an_import_the_wrong_way_is_caught_in_any_spelling(line):
    (name,) = imported_names(line, "jaxtrip.trips.model")
    assert runs_upwards("jaxtrip.trips.model.network", name)


def test_no_two_files_or_folders_import_each_other_even_indirectly():
    graphs = collections.defaultdict(lambda: collections.defaultdict(set))
    for pair in all_imports():
        package, ours, theirs = crossing(*pair)
        graphs[package][ours].add(theirs)
    del graphs[""], graphs[None]  # Other libraries, and a package's names within it.
    assert "jaxtrip.data" in graphs
    for graph in graphs.values():
        graphlib.TopologicalSorter(graph).prepare()


def test_only_commands_use_flags_and_nothing_uses_a_private_api():
    for importer, name in all_imports():
        library, *rest = name.split(".")
        assert library != "absl" or importer.split(".")[1] in ("cli", "main"), importer
        assert not any(part.startswith("_") for part in rest), (importer, name)


def test_folders_are_small_and_no_class_name_means_two_things():
    files = [*PACKAGE.rglob("*.py")]
    folders = collections.Counter(file.parent for file in files if file.stem != "__init__")
    assert max(folders.values()) <= 14
    classes = collections.Counter(
        node.name
        for file in files
        for node in ast.parse(file.read_text("utf-8")).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in classes.items() if count > 1] == []
