"""A digest of the code that can change what a function of the benchmarks returns."""

import ast
import hashlib
import re
import symtable
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).parent.parent
LIBRARIES = ("numba", "numpy", "pandas", "pymc", "pytensor", "scikit-learn", "scipy")
PEERS = {"skactiveml": "scikit-activeml", "mvlearn": "mvlearn"}  # by the name that is imported
# Nothing else in the package imports these, so each module counts only for code that reaches it.
TOP_LAYERS = re.compile(r"bayesacq\.(?:cli|analysis)[\w.]*")
# Reached through `bench.load`, which no import shows.
LOADER = ("benchmarks.tables", "load")
EVERY_NAME = "*"
# A function of this name runs a released package, so today's does not count.
RUNS_ANOTHER_PACKAGE = ".run_released"


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


class Code:
    """The package's and the benchmarks' sources, as they stood when this was made."""

    def __init__(self, root=ROOT):
        paths = [*(root / "bayesacq").rglob("*.py"), *(root / "benchmarks").rglob("*.py")]
        self.sources = {
            ".".join(path.relative_to(root).with_suffix("").parts): path.read_text("utf-8")
            for path in sorted(paths)
        }
        exports = (root / "bayesacq" / "__init__.pyi").read_text("utf-8")
        self._homes = {
            b: f"bayesacq{a}" for a, b in re.findall(r"from (\S+) import (\w+)", exports)
        }

    def fingerprint(self, function):
        """Of `module.function`, what it uses in the benchmarks, the package and the libraries."""
        own = "\n".join(self._reached(tuple(function.rsplit(".", 1)), LOADER))
        called = self._top_layers_called(own)
        package = [
            (module, _digest_of_source(source))
            for module, source in self.sources.items()
            if module.startswith("bayesacq.") and (module in called or not TOP_LAYERS.match(module))
            if not function.endswith(RUNS_ANOTHER_PACKAGE)
        ]
        libraries = [*LIBRARIES, *(name for module, name in PEERS.items() if module in own)]
        return digest(own, package, [_version(name) for name in libraries])

    def _top_layers_called(self, code):
        """The modules that this code names, in full or by `ba.name`, and those that they do."""
        waiting, found = [code], set()
        while waiting:
            text = waiting.pop()
            homes = (self._homes.get(name, "") for name in re.findall(r"\bba\.(\w+)", text))
            named = tuple(TOP_LAYERS.findall(" ".join([text, *homes])))
            new = {module for module in self.sources if module.startswith(named)} - found
            found |= new
            waiting += [ast.unparse(_without_docstrings(self.sources[module])) for module in new]
        return found

    def _reached(self, *start):
        """The statements that define these (module, name) pairs, and those that they use."""
        waiting, seen, found = list(start), set(), {}
        while waiting:
            module, name = pair = waiting.pop()
            if pair in seen or module not in self.sources or module.startswith("bayesacq"):
                continue
            seen.add(pair)
            for at, (text, defines, uses) in enumerate(_statements(module, self.sources[module])):
                # Any other statement, such as a filter of warnings, may act on everything.
                if name in defines or name == EVERY_NAME or not defines:
                    found[module, at] = text
                    waiting += uses
        return [found[place] for place in sorted(found)]


@cache
def _version(library):
    return next((found.version for found in distributions(name=library)), None)


def _without_docstrings(source):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(getattr(node, "body", None), list):
            node.body = [line for line in node.body if not _is_docstring(line)]
    return tree


def _is_docstring(line):
    return isinstance(line, ast.Expr) and isinstance(getattr(line.value, "value", None), str)


@cache
def _digest_of_source(source):
    return digest(ast.unparse(_without_docstrings(source)))


@cache
def _statements(module, source):
    """For each at the top level: its text, the names it defines, and the pairs that it uses."""
    statements = []
    for node in _one_import_each(ast.parse(source).body):
        text = ast.unparse(node)
        scope = symtable.symtable(text, module, "exec")
        defines = {s.get_name() for s in scope.get_symbols() if s.is_assigned() or s.is_imported()}
        defines = defines if _only_defines(node) else set()
        uses = [(module, name) for name in _globals_read(scope)] + list(_imported(node))
        statements.append((ast.unparse(_without_docstrings(text)), defines, uses))
    return [statement for statement in statements if statement[0]]


def _only_defines(node):
    if isinstance(node, ast.Assign):
        return all(isinstance(target, ast.Name) for target in node.targets)
    return isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom)


def _one_import_each(body):
    """Or importing one more name for a summary would change every function beside it."""
    for node in body:
        if isinstance(node, ast.ImportFrom):
            yield from (ast.ImportFrom(node.module, [name], node.level) for name in node.names)
        else:
            yield node


def _globals_read(scope):
    for symbol in scope.get_symbols():
        if symbol.is_referenced() and symbol.is_global():
            yield symbol.get_name()
    for inner in scope.get_children():
        yield from _globals_read(inner)


def _imported(statement):
    for node in ast.walk(statement):
        if isinstance(node, ast.Import):
            yield from ((alias.name, EVERY_NAME) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = ".".join(filter(None, [node.level and "benchmarks", node.module]))
            for alias in node.names:  # a definition, or a whole module
                yield from [(module, alias.name), (f"{module}.{alias.name}", EVERY_NAME)]


@cache
def folder_digest(folder):
    """Of the names and contents of a data folder's files."""
    files = sorted(path for path in folder.glob("[!.]*") if path.is_file())
    return digest(*((path.name, hashlib.sha256(path.read_bytes()).hexdigest()) for path in files))
