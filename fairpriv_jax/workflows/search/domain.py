"""The settings that a search may vary, and the TOML file in which a user changes them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from fairpriv_jax.choices import Metric
from fairpriv_jax.data.reading import read_toml
from fairpriv_jax.errors import InputError, listed, require
from fairpriv_jax.fairness.metrics import strata
from fairpriv_jax.pareto import Dimension

Range = Dimension | tuple[Any, ...]
"""An interval, or options. One option fixes the setting."""

_REFERENCES = {
    "accuracy": Dimension(0, 1),
    "gap": Dimension(1e-4, 1),
    "epsilon": Dimension(0.01, 1e3),
}


@dataclass(frozen=True)
class Config:
    metric: Metric | None = None
    reference: Mapping[str, float] = field(default_factory=dict)
    domain: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: str | Path) -> "Config":
        content = read_toml(Path(path))
        _require_known(content, ("metric", "reference", "domain"), str(path))
        config = cls(**content)
        for name in "reference", "domain":
            require(
                isinstance(content.get(name, {}), dict),
                f"In {path}, {name} must be a [{name}] table.",
            )
        require(isinstance(config.metric, str | None), f"In {path}, metric must be a quoted name.")
        if config.metric is not None:
            strata(config.metric)
        _require_known(config.reference, tuple(_REFERENCES), "[reference]")
        for name, value in config.reference.items():
            _require_allowed(f"reference {name}", value, _REFERENCES[name])
        return config


@dataclass(frozen=True)
class Domain:
    ranges: tuple[tuple[str, Range], ...]

    @classmethod
    def of(
        cls, defaults: Mapping[str, Range], allowed: Mapping[str, Range], changes: Mapping[str, Any]
    ) -> "Domain":
        _require_known(changes, tuple(defaults), "[domain]")
        changed = {name: _parsed(name, entry, allowed[name]) for name, entry in changes.items()}
        domain = cls(tuple({**defaults, **changed}.items()))
        require(domain.space, "The domain fixes every setting, which leaves nothing to search.")
        return domain

    @property
    def varied(self) -> dict[str, Range]:
        return {name: r for name, r in self.ranges if isinstance(r, Dimension) or len(r) > 1}

    @property
    def space(self) -> tuple[Dimension, ...]:
        ranges = self.varied.values()
        return tuple(r if isinstance(r, Dimension) else Dimension.choice(len(r)) for r in ranges)

    def ends(self, name: str) -> tuple[float, float]:
        own = dict(self.ranges)[name]
        return (own.low, own.high) if isinstance(own, Dimension) else (min(own), max(own))

    def settings(self, inputs: np.ndarray) -> dict[str, Any]:
        """All settings by name, from one row of the search's inputs."""
        numbers = dict(zip(self.varied, inputs.tolist(), strict=True))
        return {
            name: (int if r.integer else float)(numbers[name])
            if isinstance(r, Dimension)
            else r[int(numbers.get(name, 0))]
            for name, r in self.ranges
        }

    def inputs(self, settings: Mapping[str, Any]) -> list[float]:
        """The inverse of `settings`. A value outside becomes an end, or the first option."""
        return [
            min(max(settings[name], r.low), r.high)
            if isinstance(r, Dimension)
            else (r.index(settings[name]) if settings[name] in r else 0)
            for name, r in self.varied.items()
        ]

    def column(self, name: str, inputs: Any) -> Any:
        """One numeric setting for each row of inputs, which may be traced."""
        own, varied = dict(self.ranges)[name], list(self.varied)
        numbers = inputs[:, varied.index(name)] if name in varied else jnp.zeros(len(inputs))
        return (
            numbers
            if isinstance(own, Dimension)
            else jnp.array(own, float)[jnp.round(numbers).astype(int)]
        )

    def described(self) -> dict[str, str]:
        return {
            name: f"{r.low:g} to {r.high:g}" if isinstance(r, Dimension) else ", ".join(map(str, r))
            for name, r in self.ranges
        }


def _parsed(name: str, entry: Any, allowed: Range) -> Range:
    match entry, allowed:
        case {"min": low, "max": high, **rest}, Dimension() as interval if not rest:
            for end in low, high:
                _require_allowed(name, end, allowed)
            require(low < high, f"For {name}, min must be below max; one value would fix it.")
            return replace(interval, low=low, high=high)
        case (dict() | [], _):
            raise InputError(
                f"{name} must be one value, a list, or for numbers {{ min = …, max = … }}."
            )
    options = entry if isinstance(entry, list) else [entry]
    for option in options:
        _require_allowed(name, option, allowed)
    return tuple(dict.fromkeys(options))


def _require_allowed(name: str, value: Any, allowed: Range) -> None:
    if isinstance(allowed, Dimension):
        kinds, kind = ((int,), "a whole number") if allowed.integer else ((int, float), "a number")
        require(
            type(value) in kinds and math.isfinite(value) and allowed.low <= value <= allowed.high,
            f"{name} must be {kind} from {allowed.low:g} to {allowed.high:g}, not {value!r}.",
        )
    else:
        require(value in allowed, f"{name} must be among {listed(allowed)}, not {value!r}.")


def _require_known(given: Mapping[str, Any], known: tuple[str, ...], where: str) -> None:
    unknown = [name for name in given if name not in known]
    require(not unknown, f"{where} has {listed(unknown)}; use {', '.join(known)}.")
