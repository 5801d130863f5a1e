"""Finding an agent's options, and converting the given values to their annotated types."""

import inspect
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, PydanticUserError, ValidationError, create_model

from seqbench.errors import InputError, invalid, unknown

_EMPTY = inspect.Parameter.empty
_CONFIG = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


class Parameter(NamedTuple):
    """The annotation and the default of one option. Either may be missing."""

    annotation: Any = _EMPTY
    default: Any = _EMPTY

    @property
    def has_default(self) -> bool:
        """Whether the option may be left out."""
        return self.default is not _EMPTY


def parameters_of(name: str, factory: Any, given: Mapping[str, Any]) -> dict[str, Parameter]:
    """Return the factory's parameters after (spec, seed).

    If it takes `**keywords`, every given option counts as a parameter too.
    """
    try:
        signature = inspect.signature(factory, eval_str=True)
    except (NameError, AttributeError):  # annotations that exist only for a type checker
        signature = inspect.signature(factory)
    try:
        taken = signature.bind_partial("spec", "seed").arguments
    except TypeError:
        raise InputError(f"The agent {name} must take (spec, seed) before its options.") from None
    rest = [p for p in signature.parameters.values() if p.name not in taken]
    named = {
        p.name: Parameter(p.annotation, p.default)
        for p in rest
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    }
    takes_any = any(p.kind is p.VAR_KEYWORD for p in rest)
    return dict.fromkeys(given if takes_any else (), Parameter()) | named


def checked_options(
    name: str, parameters: Mapping[str, Parameter], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the given options, converted. Refuse unknown, missing and invalid ones."""
    for key in given:
        if key not in parameters:
            raise unknown(f"option of the agent {name}:", key, parameters)
    for key, parameter in parameters.items():
        if not parameter.has_default and key not in given:
            raise InputError(f"The agent {name} needs the option {key}. Give it a value.")
    return {key: _converted(name, key, parameters[key], value) for key, value in given.items()}


def _converted(agent: str, key: str, parameter: Parameter, value: Any) -> Any:
    kind = parameter.annotation
    if kind is _EMPTY or isinstance(kind, str) or value is parameter.default:
        return value
    try:
        # As a field of a model, since a TypeAdapter takes no config for models and dataclasses.
        holder: Any = create_model("Option", __config__=_CONFIG, value=(kind, ...))
        converted = holder(value=value).value
    except PydanticUserError:  # a type that pydantic does not know
        return value
    except ValidationError as error:
        inner = (
            [str(part) for part in error.errors()[0]["loc"][1:]] if isinstance(value, dict) else []
        )
        raise invalid(f"the agent {agent}", error, ".".join([key, *inner])) from None
    _require_all_used(agent, key, value, converted)
    return converted


def _require_all_used(agent: str, key: str, given: Any, made: Any) -> None:
    """Refuse a misspelled field of a nested option, which pydantic would silently ignore."""
    if not (isinstance(given, dict) and (isinstance(made, BaseModel) or is_dataclass(made))):
        return
    fields = getattr(type(made), "model_fields", {})
    aliases = [field.alias for field in fields.values()]
    for name, value in given.items():
        if not hasattr(made, str(name)) and name not in aliases:
            known = fields or type(made).__dataclass_fields__  # type: ignore[union-attr]
            raise unknown(f"field of the option {key} of the agent {agent}:", name, known)
        _require_all_used(agent, f"{key}.{name}", value, getattr(made, str(name), None))
