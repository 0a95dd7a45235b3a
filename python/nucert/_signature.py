"""What each parameter of a user's function is for, going by its name."""

import inspect
from collections.abc import Callable, Mapping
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
    " loop eos_token_id and max_new_tokens. A lambda can rename or fix the rest."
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
        for parameter in declared.values():
            self._assign(parameter)
        if "top_p" not in self.parameters:
            raise TypeError(f"the sampler must take a row and top_p. {_HELP}")
        offered = [role for role in _CHANCE if role in self.parameters]
        required = [role for role in offered if _is_required(self.parameters[role])]
        if len(required) > 1:
            raise TypeError(f"the sampler takes both {' and '.join(required)}. {_HELP}")
        self.chance: Role | None = next(iter(required + offered), None)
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

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters.values()]

    def call(self, values: Mapping[Role, Any]) -> Any:
        positional, named = [], {}
        for role, parameter in self.parameters.items():
            if role not in values:
                continue
            value = values[role]
            if role == "top_k" and type(value) is int and value == 0:
                value = (
                    parameter.default if parameter.default in (None, -1) else 0
                )  # Its own "off".
            by_position = role == "row" and parameter.kind != parameter.KEYWORD_ONLY
            if by_position or parameter.kind == parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                named[parameter.name] = value
        return self._function(*positional, **named)


def _is_required(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty
