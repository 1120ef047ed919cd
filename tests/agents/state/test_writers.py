"""Every table of the owner's state is written by just one module."""

import ast
from collections import defaultdict
from pathlib import Path

import heeler
from heeler.agents.state.store import State
from heeler.agents.state.table import Table

TABLES = {name for name, value in vars(State()).items() if isinstance(value, Table)}
CHANGES = {"pop", "popitem", "clear", "update", "setdefault", "drop", "transform"}


def written_tables(tree):
    """Those that are written as `state.TABLE`, or under a name that was assigned from that."""

    def table(node):
        of_state = isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith(("state", "self"))
        return node.attr if of_state and node.attr in TABLES else aliases.get(ast.unparse(node))

    aliases = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign):
            sides = (getattr(side, "elts", [side]) for side in (node.targets[0], node.value))
            aliases |= {
                ast.unparse(name): table(value) for name, value in zip(*sides, strict=False) if table(value)
            }
    for node in ast.walk(tree):
        if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
            yield table(node.value)
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", None) in CHANGES:
            yield table(node.func.value)


def test_each_table_has_one_writer():
    writers, package = defaultdict(set), Path(heeler.__file__).parent
    for path in (*package.glob("agents/**/*.py"), *package.glob("streams/**/*.py")):
        for table in filter(None, written_tables(ast.parse(path.read_text()))):
            writers[table].add(path.name)
    assert writers.keys() == TABLES
    assert {table: modules for table, modules in writers.items() if len(modules) > 1} == {}
