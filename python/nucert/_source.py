"""The source that a script needs to define a user's function, where nucert is not installed."""

import ast
import inspect
import sys
import textwrap
from functools import partial
from types import FunctionType
from typing import Any


class Source:
    """Statements in the order in which they must run.

    A module that imports nucert cannot be imported, so what is needed of it is copied.
    """

    def __init__(self) -> None:
        self.statements: list[str] = []
        self._done: set[object] = set()

    def expression(self, value: Any) -> str:
        """Raises ValueError if it cannot be written down."""
        if inspect.ismodule(value):
            self._add(f"import {value.__name__}")
            return str(value.__name__)
        if isinstance(value, partial):
            given = [self.expression(item) for item in (value.func, *value.args)]
            given += [f"{key}={self.expression(item)}" for key, item in value.keywords.items()]
            return f"{self.expression(sys.modules['functools'])}.partial({', '.join(given)})"
        if inspect.ismethod(value):
            return f"{self.expression(value.__self__)}.{value.__name__}"
        if _is_literal(value):
            return repr(value)
        module = sys.modules.get(getattr(value, "__module__", None) or "")
        if module and vars(module).get(name := getattr(value, "__name__", "")) is value:
            self._define(module, name)
            return name
        if isinstance(value, FunctionType):
            return self._inner_function(value)
        for module in filter(_imports_nucert, list(sys.modules.values())):
            for name in (name for name, held in vars(module).items() if held is value):
                self._define(module, name)
                return name
        raise ValueError(f"no statement of a module makes the {type(value).__name__} that it needs")

    def _add(self, statement: str) -> None:
        if statement not in self.statements:
            self.statements.append(statement)

    def _define(self, module: Any, name: str) -> None:
        if (module, name) in self._done:
            return
        self._done.add((module, name))
        if not _imports_nucert(module):
            return self._add(f"from {module.__name__} import {name}")
        text = inspect.getsource(module)
        for node in _statements(ast.parse(text).body):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._import(node, name, module)
            elif name in _names_bound_by(node):
                self._define_names_in(node, module)
                self._add(_text_of(node, text))

    def _import(self, node: ast.Import | ast.ImportFrom, name: str, module: Any) -> None:
        for alias in node.names:
            if name != (alias.asname or alias.name).partition(".")[0]:
                continue
            value, origin = vars(module).get(name), getattr(node, "module", None) or alias.name
            if origin.partition(".")[0] == "nucert":
                # Annotations are never evaluated, and an exception needs only to be one.
                self._add(
                    f"{name} = SimpleNamespace(Unsupported=Exception)"
                    if inspect.ismodule(value)
                    else f"{name} = Exception"
                )
            elif isinstance(node, ast.Import):
                self._add(ast.unparse(ast.Import([alias])))
            elif (home := sys.modules.get(origin)) and _imports_nucert(home):
                self._define(home, alias.name)
                self._add(f"{name} = {alias.name}" if alias.asname else "")
            else:
                package = module.__name__.rsplit(".", node.level)[0] + "." if node.level else ""
                whole = (package + (node.module or "")).rstrip(".")
                self._add(ast.unparse(ast.ImportFrom(whole, [alias], 0)))

    def _define_names_in(self, node: ast.AST, module: Any, but: Any = ()) -> None:
        for name in _names_used_by(node):
            if name in vars(module) and name not in but:
                self._define(module, name)

    def _inner_function(self, function: FunctionType) -> str:
        """A lambda, or a function that another one made. What it closes over becomes global."""
        code, module = function.__code__, sys.modules[function.__globals__["__name__"]]
        text = inspect.getsource(module)
        candidates = [
            node
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.FunctionDef | ast.Lambda)
            and _first_line(node) == code.co_firstlineno
            and getattr(node, "name", "<lambda>") == code.co_name
        ]
        if len(candidates) != 1:
            raise ValueError(f"the source of {function.__qualname__} cannot be told from others")
        node = candidates[0]
        if function not in self._done:
            self._done.add(function)
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                if (value := self.expression(cell.cell_contents)) != name:
                    self._add(f"{name} = {value}")
            self._define_names_in(node, module, but=code.co_freevars)
            self._add("" if isinstance(node, ast.Lambda) else _text_of(node, text))
        return f"({ast.unparse(node)})" if isinstance(node, ast.Lambda) else node.name


def _is_literal(value: Any) -> bool:
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError):
        return False


def _imports_nucert(module: Any) -> bool:
    name = getattr(module, "__name__", "")
    held = getattr(module, "__dict__", {}).values()
    homes = (one.__name__ if inspect.ismodule(one) else _home_of(one) for one in list(held))
    is_ours = name.partition(".")[0] == "nucert"
    return not is_ours and (
        name == "__main__" or any(home.split(".")[0] == "nucert" for home in homes)
    )


def _home_of(value: Any) -> str:
    return str(value.__module__) if type(value) in (type, FunctionType) else ""


def _statements(body: list[ast.stmt]) -> list[ast.stmt]:
    """Those of a module, but for the ones that run only when it is the program."""
    return [n for n in body if not (isinstance(n, ast.If) and "__main__" in ast.unparse(n.test))]


def _names_bound_by(node: ast.AST) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.alias):
        return {(node.asname or node.name).partition(".")[0]}
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        # A statement that sets an item or an attribute of a name helps to make it.
        return set(_names_used_by(node)[:1]) if isinstance(node.ctx, ast.Store) else set()
    if isinstance(node, ast.comprehension):
        return set()
    return set().union(*map(_names_bound_by, ast.iter_child_nodes(node)))


def _names_used_by(node: ast.AST) -> list[str]:
    """Those in annotations are left out."""
    if isinstance(node, ast.Name):
        return [node.id]
    notes = (getattr(node, "annotation", None), getattr(node, "returns", None))
    children = (child for child in ast.iter_child_nodes(node) if child not in notes)
    return [name for child in children for name in _names_used_by(child)]


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))


def _text_of(node: ast.stmt | ast.expr, text: str) -> str:
    lines = text.split("\n")[_first_line(node) - 1 : node.end_lineno]
    return "\n" + textwrap.dedent("\n".join(lines)) + "\n"
