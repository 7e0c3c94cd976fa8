"""The shape of the source: a name says where you are, and imports run one way."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = sorted(ROOT.glob("conformal_nt/**/*.py"))
TREES = {".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text("utf-8")) for path in FILES}
TREES = {module.removesuffix(".__init__"): tree for module, tree in TREES.items()}


def imports_of(tree):
    """Wherever they stand: at the top, in a function, or only for a type checker."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in TREES else node.module for name in names)


def test_no_two_classes_share_a_name():
    names = Counter(node.name for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_file_name_stands_three_times():
    names = Counter(path.name for path in FILES if path.name != "__init__.py")
    assert [name for name, count in names.items() if count > 2] == []


def test_no_files_outside_the_strategy_import_each_other_in_a_circle():
    modules = {module for module in TREES if not module.startswith("conformal_nt.strategies")}
    graph = {module: modules.intersection(imports_of(TREES[module])) for module in modules}
    assert set(TopologicalSorter(graph).static_order()) == modules  # a circle raises, and names its files


def test_only_the_state_package_compares_formats():
    comparison = re.compile(r"[<>=]=? *[A-Z]+_FORMAT\b(?!\})|_format\"\] *[<>=]|format[ _][12]\b", re.IGNORECASE)
    others = [path for path in FILES if path.relative_to(ROOT).parts[1] != "state"]
    assert [path.name for path in others if comparison.search(path.read_text("utf-8"))] == []
