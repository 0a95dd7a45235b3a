"""What each parameter of a user's function is for, going by its name."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from types import CodeType
from typing import Any, Literal

Role = Literal["row", "top_p", "temperature", "top_k", "draw", "rng", "seed", "eos", "limit"]

_NAMES: dict[Role, str] = {
    "top_p": "top_p p topp top_ps nucleus_p threshold",
    "temperature": "temperature temp temperatures t",
    "top_k": "top_k k topk top_ks",
    "draw": "draw draws u r coin rand uniform random_value random_values",
    "rng": "rng generator gen g random_state",
    "seed": "seed",
    "eos": "eos_token_id eos eos_id",
    "limit": "max_new_tokens max_tokens",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_CHANCE: tuple[Role, ...] = ("draw", "rng", "seed")
_HELP = (
    "After the row, it may take top_p, temperature, top_k, one of draw, rng and seed, and for a"
    " loop eos_token_id and max_new_tokens. For anything else, write an adapter that takes a"
    " nucert.Request, and declare what it returns with returns=."
)


class Signature:
    """Calls a function with values given by role."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"the sampler must be callable, but is {type(function).__name__}")
        self._function = function
        try:
            # A torch.nn.Module is called with whatever its forward takes.
            declared = inspect.signature(getattr(function, "forward", function)).parameters
        except ValueError:
            raise TypeError(f"the sampler's parameters cannot be read. {_HELP}") from None
        self.parameters: dict[Role, inspect.Parameter] = {}
        self.left_at_defaults: list[str] = []
        for parameter in declared.values():
            self._assign(parameter)
        if "top_p" not in self.parameters:
            raise TypeError(f"the sampler must take a row and top_p. {_HELP}")
        offered = [role for role in _CHANCE if role in self.parameters]
        required = [role for role in offered if _is_required(self.parameters[role])]
        if len(required) > 1:
            raise TypeError(f"the sampler takes both {' and '.join(required)}. {_HELP}")
        self.chance: Role | None = next(iter(required + offered), None)
        unused = [role for role in offered if role != self.chance]
        self.left_at_defaults += [self.parameters[role].name for role in unused]
        self.is_loop = "eos" in self.parameters or "limit" in self.parameters
        if self.is_loop and not {"eos", "limit"} <= self.parameters.keys():
            raise TypeError(f"a loop must take both eos_token_id and max_new_tokens. {_HELP}")

    def _assign(self, parameter: inspect.Parameter) -> None:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return
        role: Role | None = _ROLES.get(parameter.name.lower()) if self.parameters else "row"
        if role is not None and role not in self.parameters:
            self.parameters[role] = parameter
        elif _is_required(parameter):
            raise TypeError(f"nucert has no value for the parameter {parameter.name!r}. {_HELP}")
        else:
            self.left_at_defaults.append(parameter.name)

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters.values()]

    def kind_hint(self) -> str:
        """The row's annotation; or, for code that never mentions NumPy or PyTorch, "list"."""
        annotation = self.parameters["row"].annotation
        if annotation is not inspect.Parameter.empty:
            return str(annotation)
        return "" if _may_use_arrays(self._function, set()) else "list"

    def call(self, values: Mapping[Role, Any]) -> Any:
        positional, named = [], {}
        for role, parameter in self.parameters.items():
            if role not in values:
                continue
            value = values[role]
            by_position = role == "row" and parameter.kind != parameter.KEYWORD_ONLY
            if by_position or parameter.kind == parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                named[parameter.name] = value
        return self._function(*positional, **named)


def _is_required(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty


def _may_use_arrays(value: Any, seen: set[int]) -> bool:
    """Whether this, or anything that its code refers to, comes from an array library."""
    if id(value) in seen or isinstance(value, int | float | str | bytes | list | dict | None):
        return False
    seen.add(id(value))
    home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    if str(home).partition(".")[0] in sys.stdlib_module_names and not isinstance(value, partial):
        return False
    value = value.func if isinstance(value, partial) else value
    if not inspect.isfunction(value):
        return True  # A library, or an object that cannot be seen into.
    names = _names_in(value.__code__)
    used = [value.__globals__[name] for name in names & value.__globals__.keys()]
    used += inspect.getclosurevars(value).nonlocals.values()
    return bool(names & {"numpy", "torch"}) or any(_may_use_arrays(item, seen) for item in used)


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(item) for item in code.co_consts if isinstance(item, CodeType))
    return set(code.co_names).union(*inner)
