"""Calls a simple function with the attributes of a `Request`, going by its parameters' names."""

import inspect
import random
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType
from typing import Any

import numpy as np

from ._arrays import dtype_of, to_numpy
from ._protocol import Malformed
from ._request import Request

# A parameter's role is the attribute that it is given.
_NAMES = {
    "top_p": "top_p p topp top_ps nucleus_p threshold",
    "temperature": "temperature temp temperatures t",
    "top_k": "top_k k topk top_ks",
    "draw": "draw draws u r coin rand uniform random_value random_values",
    "generator": "rng generator gen g random_state",
    "seed": "seed",
    "eos_token_id": "eos_token_id eos eos_id",
    "max_new_tokens": "max_new_tokens max_tokens",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_UNDERFLOW = 750  # exp(-750) is 0 in float64.
_HELP = (
    "After the row, it may take top_p, temperature, top_k, one of draw, rng and seed, and for a"
    " loop eos_token_id and max_new_tokens. For anything else, write an adapter that takes a"
    " nucert.Request, and declare what it returns with returns=."
)


class Signature:
    """A function's parameters by role. The first has the role "row"."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"the sampler must be callable, but is {type(function).__name__}")
        self.function = function
        try:
            # A torch.nn.Module is called with whatever its forward takes.
            declared = inspect.signature(getattr(function, "forward", function)).parameters
        except ValueError:
            raise TypeError(f"the sampler's parameters cannot be read. {_HELP}") from None
        self.parameters: dict[str, inspect.Parameter] = {}
        self.left_at_defaults: list[str] = []
        for parameter in declared.values():
            self._assign(parameter)
        if "top_p" not in self.parameters:
            raise TypeError(f"the sampler must take a row and top_p. {_HELP}")
        offered = [role for role in ("draw", "generator", "seed") if role in self.parameters]
        required = [role for role in offered if _is_required(self.parameters[role])]
        if len(required) > 1:
            names = " and ".join(self.parameters[role].name for role in required)
            raise TypeError(f"the sampler takes both {names}. {_HELP}")
        self.chance = next(iter(required + offered), None)
        self.names = [parameter.name for parameter in self.parameters.values()]
        unused = [role for role in offered if role != self.chance]
        self.left_at_defaults += [self.parameters.pop(role).name for role in unused]
        stops = self.parameters.keys() & {"eos_token_id", "max_new_tokens"}
        if len(stops) == 1:
            raise TypeError(f"a loop must take both eos_token_id and max_new_tokens. {_HELP}")
        self.is_loop = bool(stops)

    def _assign(self, parameter: inspect.Parameter) -> None:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return
        role = _ROLES.get(parameter.name.lower()) if self.parameters else "row"
        if role is not None and role not in self.parameters:
            self.parameters[role] = parameter
        elif _is_required(parameter):
            raise TypeError(f"nucert has no value for the parameter {parameter.name!r}. {_HELP}")
        else:
            self.left_at_defaults.append(parameter.name)

    def likely_arrays(self) -> str:
        """By the row's annotation; or lists, for code that never mentions NumPy or PyTorch."""
        annotation = self.parameters["row"].annotation
        if annotation is inspect.Parameter.empty:
            return "numpy" if _may_use_arrays(self.function, set()) else "list"
        signs = {"tensor": "torch", "array": "numpy", "list": "list", "sequence": "list"}
        return next((signs[sign] for sign in signs if sign in str(annotation).lower()), "numpy")


class ThinAdapter:
    def __init__(self, signature: Signature, input: str, python_rng: bool) -> None:
        self.signature = signature
        self.python_rng = python_rng  # Its generator is a random.Random.
        self.in_place = False  # It returns nothing, and masks its argument.
        self.filler = -np.inf  # What it masks logits with: -1e9, perhaps.
        self.row = "_steps" if signature.is_loop else input
        self._generator: object = None
        # Each parameter's attribute, and its name unless it goes by position.
        self._arguments = [
            (self.row if role == "row" else role, _keyword_for(role, parameter))
            for role, parameter in signature.parameters.items()
        ]

    def __call__(self, request: Request) -> Any:
        positional, named = [], {}
        for attribute, keyword in self._arguments:
            value = getattr(request, attribute)
            if attribute == "generator" and self.python_rng:
                if value is not self._generator:  # Ours lasts as long as the request's does.
                    self._generator, self._rng = value, random.Random(request.seed)
                value = self._rng
            if keyword:
                named[keyword] = value
            else:
                positional.append(value)
        result = self.signature.function(*positional, **named)
        result = list(result) if isinstance(result, Iterator) else result
        result = getattr(request, self.row) if self.in_place else result
        return result if self.filler == -np.inf else self._masked(result, request)

    def _masked(self, logits: Any, request: Request) -> Any:
        """A finite filler masks a token only where it leaves it no weight."""
        given = np.array([case["logits"] for case in request.cases])
        try:
            out = to_numpy(logits).astype(np.float64).reshape(given.shape)
        except Exception as error:
            raise Malformed(f"its logits cannot be read: {error}") from error
        top, given_top = (rows.max(axis=1, keepdims=True, initial=-np.inf) for rows in (out, given))
        # Above every logit, it takes the weight from the tokens that were meant to stay.
        swamped = (top == self.filler) & (given_top < top)
        masked = np.where((top - out > _UNDERFLOW) & ((out != given) | swamped), -np.inf, out)
        # Its values are judged by the type in which they came.
        return request._form.arrays.make(masked, dtype_of(logits) or request._dtype)


def _keyword_for(role: str, parameter: inspect.Parameter) -> str | None:
    by_position = role == "row" and parameter.kind != parameter.KEYWORD_ONLY
    return None if by_position or parameter.kind == parameter.POSITIONAL_ONLY else parameter.name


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
