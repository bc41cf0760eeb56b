"""Frozen dataclasses of settings, whose fields carry their help text and their limits.

A field's annotation says what it takes: `Literal[...]` lists the choices, and `X | None` allows
None. The command line makes its flags from these fields, and `help()` lists them.
"""

import dataclasses
import inspect
import math
import numbers
import textwrap
import types
import typing
from collections.abc import Mapping
from typing import Literal, Self, TypeVar

from jaxtrip.core.errors import JaxtripError

T = TypeVar("T")
Differences = dict[str, tuple[object, object]]
_GIVEN = "_given"


@dataclasses.dataclass(frozen=True)
class SettingInfo:
    """All that is declared about one setting."""

    help: str
    group: str | None = None
    """The heading that it stands under in --help and help()."""
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None
    name: str = ""
    default: object = None
    value_type: type = str
    choices: tuple[str, ...] = ()
    is_optional: bool = False

    @property
    def description(self) -> str:
        """The help text, followed by the choices if there are any."""
        return f"{self.help} One of: {', '.join(self.choices)}." if self.choices else self.help


def setting(
    default: T,
    help: str,
    *,
    group: str | None = None,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
) -> T:
    """Declares a field of a `Settings` class, as `dataclasses.field` does."""
    info = SettingInfo(help, group, at_least, above, at_most, below)
    return dataclasses.field(default=default, metadata={SettingInfo: info})


@dataclasses.dataclass(frozen=True)
class Settings:
    """The base of every config. It checks each field against its declaration."""

    def __new__(cls, **settings: object) -> Self:
        """Remembers which fields were given, for `given_settings`."""
        config = super().__new__(cls)
        object.__setattr__(config, _GIVEN, frozenset(settings))
        return config

    def __post_init__(self) -> None:
        for info in describe_settings(type(self)):
            object.__setattr__(self, info.name, _checked(info, getattr(self, info.name)))


SettingsT = TypeVar("SettingsT", bound=Settings)
SettingsType = TypeVar("SettingsType", bound=type[Settings])


def describe_settings(config_type: type[Settings]) -> tuple[SettingInfo, ...]:
    """Each field's declaration, completed from its name, default and annotation."""
    annotations, infos = typing.get_type_hints(config_type), []
    for field in dataclasses.fields(config_type):
        annotation = annotations[field.name]
        options = typing.get_args(annotation)
        is_optional = types.NoneType in options
        if is_optional:
            annotation = options[0]
        choices = typing.get_args(annotation) if typing.get_origin(annotation) is Literal else ()
        info = dataclasses.replace(
            field.metadata[SettingInfo],
            name=field.name,
            default=field.default,
            value_type=str if choices else typing.get_origin(annotation) or annotation,
            choices=choices,
            is_optional=is_optional,
        )
        infos.append(info)
    return tuple(infos)


def document_settings(config_type: SettingsType) -> SettingsType:
    """A class decorator that lists every setting in the docstring, ahead of its example."""
    sections: dict[str, list[str]] = {}
    for info in describe_settings(config_type):
        entry = f"{info.name}: {info.description} Default: {info.default!r}."
        wrapped = textwrap.fill(entry, 92, initial_indent=" " * 4, subsequent_indent=" " * 8)
        sections.setdefault(f"Args ({info.group})" if info.group else "Args", []).append(wrapped)
    listing = "".join("\n".join([f"{title}:", *lines, "\n"]) for title, lines in sections.items())
    summary, heading, example = inspect.cleandoc(config_type.__doc__ or "").partition("Example:")
    config_type.__doc__ = f"{summary.rstrip()}\n\n{listing}{heading}{example}".rstrip()
    return config_type


def given_settings(config: Settings) -> dict[str, typing.Any]:
    """The fields that were named when it was made. In a `dataclasses.replace` copy, all were."""
    return {name: getattr(config, name) for name in sorted(getattr(config, _GIVEN))}


def with_chosen(config: SettingsT, chosen: Mapping[str, typing.Any]) -> SettingsT:
    """Takes from `chosen` the settings that are None."""
    missing = {name: value for name, value in chosen.items() if getattr(config, name) is None}
    return dataclasses.replace(config, **missing)


def refuse_idle_settings(config: Settings, reasons: Mapping[str, str | bool]) -> None:
    """Refuses a setting that would do nothing, if it is not at its default or off.

    `reasons` has, for each such setting, why it would do nothing, or False if it would work.
    """
    for info in describe_settings(type(config)):
        value = getattr(config, info.name)
        if reasons.get(info.name) and value and value != info.default:
            raise JaxtripError(f"{info.name} would do nothing: {reasons[info.name]}")


def differences(first: Mapping[str, object], second: Mapping[str, object]) -> Differences:
    """Both values of each key of `second` that `first` has another value for."""
    pairs = {name: (first.get(name), value) for name, value in second.items()}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _checked(info: SettingInfo, value: object) -> object:
    """The value as a plain Python type, so that 1 and np.float32(1) name the same run."""
    if value is None and info.is_optional:
        return None
    if info.value_type is tuple and isinstance(value, str | list):
        value = (value,) if isinstance(value, str) else tuple(value)
    if requirement := _unmet_requirement(info, value):
        raise JaxtripError(f"{info.name} must be {requirement}, not {value!r}")
    return info.value_type(value)


def _unmet_requirement(info: SettingInfo, value: object) -> str | None:
    if info.value_type is int:
        is_whole = isinstance(value, numbers.Integral)
        return _broken_limit(info, typing.cast(int, value)) if is_whole else "a whole number"
    if info.value_type is float:
        is_finite = isinstance(value, numbers.Real) and math.isfinite(value)
        return _broken_limit(info, typing.cast(float, value)) if is_finite else "a finite number"
    if not isinstance(value, info.value_type):
        return f"a {info.value_type.__name__}"
    if info.choices and value not in info.choices:
        return f"one of {', '.join(info.choices)}"
    return None


def _broken_limit(info: SettingInfo, value: float) -> str | None:
    if info.at_least is not None and value < info.at_least:
        return f"at least {info.at_least}"
    if info.above is not None and value <= info.above:
        return f"above {info.above}"
    if info.at_most is not None and value > info.at_most:
        return f"at most {info.at_most}"
    if info.below is not None and value >= info.below:
        return f"below {info.below}"
    return None
