"""Options that are defined once, as a dataclass, for a function, its command and its docs."""

import difflib
import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import MISSING, Field, dataclass, field, fields
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

_Keywords = ParamSpec("_Keywords")
_Options = TypeVar("_Options", bound="Keywords", covariant=True)
_First = TypeVar("_First")
_Second = TypeVar("_Second")
_Result = TypeVar("_Result")


def option(text: str, default: Any = None, *, cli: Any = MISSING, **display: Any) -> Any:
    """A field with its help. `cli` is its type on the command line if that differs, or None."""
    return field(default=default, metadata={"help": text, "cli": cli, "display": display})


@dataclass(frozen=True, kw_only=True)
class Keywords:
    given: frozenset[str] = field(default=frozenset(), init=False, repr=False, compare=False)


def options_of(kind: Any) -> list[Field]:
    return [own for own in fields(kind) if own.init]


class _Decorator(Protocol[_Keywords, _Options]):
    @overload
    def __call__(
        self, function: Callable[[_First, _Options], _Result], /
    ) -> Callable[Concatenate[_First, _Keywords], _Result]: ...

    @overload
    def __call__(
        self, function: Callable[[_First, _Second, _Options], _Result], /
    ) -> Callable[Concatenate[_First, _Second, _Keywords], _Result]: ...


def takes(kind: Callable[_Keywords, _Options]) -> _Decorator[_Keywords, _Options]:
    """Turns `function(..., options)` into one that takes the options as keywords.

    None stands for an option's default. The docstring's Args gain a line for each option.
    """
    known = {own.name: own for own in options_of(kind)}

    def decorate(function: Callable) -> Any:
        signature = inspect.signature(function)
        *leading, _ = signature.parameters.values()
        keywords = inspect.signature(kind).parameters.values()
        signature = signature.replace(parameters=[*leading, *keywords])

        @functools.wraps(function)
        def with_keywords(*arguments: Any, **given: Any) -> Any:
            for name in sorted(given.keys() - signature.parameters.keys()):
                near = difflib.get_close_matches(name, known, 1, 0.75)
                hint = f". Did you mean {near[0]!r}?" if near else ""
                raise TypeError(
                    f"{function.__name__}() got an unexpected keyword argument {name!r}{hint}"
                )
            try:
                given = dict(signature.bind(*arguments, **given).arguments)
            except TypeError as error:
                raise TypeError(f"{function.__name__}(): {error}") from None
            subjects = [given.pop(parameter.name) for parameter in leading]
            given = {name: value for name, value in given.items() if value is not None}
            options = kind(**given)  # type: ignore[call-arg]
            object.__setattr__(options, "given", frozenset(given))
            return function(*subjects, options)

        with_keywords.__signature__ = signature  # type: ignore[attr-defined]
        return described(kind)(with_keywords)

    return decorate


def described(kind: Any) -> Callable[[_First], _First]:
    """Adds to a docstring's Args the help of each option that it takes and does not list."""

    def decorate(subject: Any) -> Any:
        text, taken = inspect.getdoc(subject) or "", inspect.signature(subject).parameters
        lines = "".join(
            f"\n    {own.name}: {own.metadata['help']}"
            for own in options_of(kind)
            if own.name in taken and f"\n    {own.name}: " not in text
        )
        subject.__doc__ = re.sub(r"Args:(\n .*)*", lambda listed: listed[0] + lines, text)
        return subject

    return decorate
