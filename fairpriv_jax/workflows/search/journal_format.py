"""What a whole `search.json` holds. The bounds are wider than any search can reach."""

import json
import math
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fairpriv_jax.choices import Metric, Strategy
from fairpriv_jax.errors import require

FORMAT, VERSION = "fairpriv-search", 2
_ROUNDING = 1e-5  # of single precision, and of the six digits in a domain's description
_MOST_EPOCHS = 100_000  # far more would exhaust the accountant's memory

_Number = Annotated[float, Field(ge=-_ROUNDING, le=1e12)]
_Positive = Annotated[float, Field(ge=1e-12, le=1e12)]
_Share = Annotated[float, Field(ge=-_ROUNDING, le=1 + _ROUNDING)]
_Count = Annotated[int, Field(ge=0, le=10**11)]
_NoiseMultiplier = Annotated[float, Field(ge=1e-3, le=1e12)]
_SampleRate = Annotated[float, Field(ge=1e-12, le=1)]


class _Part(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, extra="allow", defer_build=True)
    __pydantic_extra__: dict[str, _Number | str | bool | None]


class _Heading(BaseModel):
    format: str
    version: Annotated[int, Field(strict=True, ge=1, le=1000)]


class _Reference(_Part):
    gap: _Share
    epsilon: _Positive


class _Options(_Part):
    trials: _Count
    strategy: Strategy
    preset: Literal["covered", "paper"]
    seed: Annotated[int, Field(ge=0)] | None
    epsilon: _Positive
    delta: Annotated[float, Field(ge=1e-10, lt=1)]
    max_gap: _Share
    metric: Metric
    domain: dict[str, str]
    reference: _Reference


class _Row(_Part):
    epsilon: _Number
    accuracy: _Share
    gap: _Share | None
    test_accuracy: _Share
    test_gap: _Share | None
    batch_size: _Count = 0  # a search that has these settings needs them whole
    intervals: _Count = 0


class _Trial(_Part):
    inputs: list[_Number]
    row: _Row
    mechanisms: Annotated[list[tuple[_NoiseMultiplier, _SampleRate, _Count]], Field(min_length=1)]
    extra_delta: _Share
    extra_epsilon: _Number = 0.0  # all that version 1 lacks


class _Search(_Part):
    data: str
    options: _Options
    split_seed: Annotated[int, Field(ge=0)]
    baselines: tuple[_Share, _Share]
    trials: list[_Trial]
    finished: bool


def checked_content(text: bytes) -> dict[str, Any]:
    """The journal's fields.

    Raises:
        InputError: For another format or version. The message follows the file's name.
        ValueError: For damage, which the message locates.
    """
    try:
        heading = _Heading.model_validate_json(text)
        require(heading.format == FORMAT, "is not a fairpriv search; use another folder.")
        require(
            heading.version <= VERSION, f"has format version {heading.version}; upgrade fairpriv."
        )
        search = _Search.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise ValueError(f"{place}: {first['msg']}") from error
    content = json.loads(text)
    del content["format"], content["version"]
    if len(search.trials) > search.options.trials:
        raise ValueError("trials: There are more than options.trials")
    for number, trial in enumerate(content["trials"]):
        columns = trial["row"].keys()
        if columns != content["trials"][0]["row"].keys() or columns & {"trial", "on_front"}:
            raise ValueError(f"trials.{number}.row: The trials have different columns")
        if any(rate * steps > _MOST_EPOCHS for _, rate, steps in trial["mechanisms"]):
            raise ValueError(f"trials.{number}.mechanisms: There are too many steps")
        if not _lies_in(search.options.domain, trial):
            raise ValueError(f"trials.{number}: Its settings are not those of options.domain")
    return content


def _lies_in(domain: dict[str, str], trial: dict[str, Any]) -> bool:
    """A setting is described as "low to high", or as its options. Each varied one has an input."""
    inputs = iter(trial["inputs"])
    for name, description in domain.items():
        value, options = trial["row"].get(name), description.split(", ")
        if " to " in description:
            low, high = description.split(" to ")
            fits = _between(value, low, high) and _between(next(inputs, None), low, high)
        elif isinstance(value, str):
            fits = value in options and not value[:1].isdigit()
        else:
            fits = any(_between(value, option, option) for option in options)
        if len(options) > 1:
            fits = fits and next(inputs, math.inf) < len(options)
        if not fits:
            return False
    return next(inputs, None) is None


def _between(value: Any, low: str, high: str) -> bool:
    is_number = type(value) in (int, float)
    return is_number and float(low) * (1 - _ROUNDING) <= value <= float(high) * (1 + _ROUNDING)
