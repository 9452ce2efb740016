"""What every experiment is given: its data, its size, and a folder that lets it resume."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.timing import show
from fairpriv_jax import InputError, data

_T = TypeVar("_T")


@dataclass(frozen=True)
class Bench:
    out: Path
    copies: Path | None  # holds meps/, hsls/, mnist/ and published-runs/
    is_quick: bool
    stages: Callable[[str], Callable[[int, int], None]]

    def size(self, full: _T, quick: _T) -> _T:
        return quick if self.is_quick else full

    def roles(self, name: str) -> dict[str, Any]:
        local = self.copies and self.copies / name
        return {"path": local} if local and local.exists() else {}

    def load(self, name: str, **options: Any) -> data.Table:
        try:
            return data.load(name, **self.roles(name), **options)
        except InputError as error:
            raise InputError(str(error).replace("with --path", f"as {name}/ in --data")) from error

    def sweeping(self, name: str) -> dict[str, Any]:
        return {"progress": self.stages(name), "checkpoint": self.out / "chunks"}

    def kept(self, name: str, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """The table in `name`.csv, which is computed unless an earlier run finished it."""
        path = self.out / f"{name}.csv"
        if not path.exists():
            draft = path.with_suffix(".partial")
            compute().to_csv(draft, index=False)
            draft.replace(path)
        return pd.read_csv(path)

    def draw(self, name: str, figure: Figure) -> None:
        figure.savefig(self.out / f"{name}.png", dpi=80)

    def show(self, title: str, table: pd.DataFrame) -> None:
        show(title, table.to_dict("records"))


def panels(rows: int, columns: int, **options: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(3.7 * columns, 2.9 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def spread(values: pd.Series, digits: int = 4) -> str:
    return f"{values.mean():.{digits}f} ± {values.std():.{digits}f}"
