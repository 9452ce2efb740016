"""Finds, within the budget, what the user did not declare: labels, groups and column kinds."""

import json
from collections.abc import Container
from dataclasses import replace

import numpy as np

from fairpriv_jax.errors import require
from fairpriv_jax.model import Coded, Column, LabelValue, Layout
from fairpriv_jax.pipeline.bounds import common_names
from fairpriv_jax.pipeline.budget import Allowances
from fairpriv_jax.pipeline.kinds import as_feature, kind_of
from fairpriv_jax.pipeline.ledger import Allowance
from fairpriv_jax.pipeline.rows import PrivateTable, Undeclared
from fairpriv_jax.pipeline.screening import screened

_MARK_SHARE = 0.25  # of the allowance for kinds
_PAIRS = ("no", "yes"), ("n", "y"), ("false", "true"), ("0", "1")
_OPPOSITES = {a: b for pair in _PAIRS for a, b in (pair, pair[::-1])}


def find_layout(allowances: Allowances, table: PrivateTable, rows: np.ndarray) -> Layout:
    """Guarantee: `rows`, one for each person, shape it only through the allowances.

    Its columns still lack any bounds and categories that were not declared.
    """
    declared = table.declared
    values = declared.label_values
    if allowances.labels is not None:
        values = _label_values(allowances.labels, table.spellings(rows), values)
    group_names = declared.group_names
    if allowances.groups is not None:
        groups = Coded(table.rows.groups[rows], table.layout.group_names)
        (group_names,) = common_names(allowances.groups, [known_groups(groups)])
    columns = declared.columns
    if allowances.kinds is not None:
        columns = _columns(allowances.kinds, table, rows)
    return Layout(declared.label, values, declared.group, group_names, columns, declared.decimal)  # type: ignore[arg-type]


def narrowed(
    allowances: Allowances, table: PrivateTable, rows: np.ndarray, layout: Layout, kept: Container
) -> Layout:
    """Screens a wide table's columns, other than those whose names are `kept`."""
    if allowances.screening is None:
        return layout
    free = [column for column in layout.columns if column.name not in kept]
    seen = table.values(free, rows), table.rows.labels[rows]
    dropped = set(free) - set(screened(allowances.screening, free, *seen, allowances.most_columns))
    return replace(layout, columns=tuple(c for c in layout.columns if c not in dropped))


def known_groups(groups: Coded) -> Coded:
    """A table gives a missing group the index after its names."""
    return Coded(np.where(groups.codes < len(groups.names), groups.codes, -1), groups.names)


def unnamed_negative(positive: LabelValue) -> str:
    return f"not {positive}"


def _label_values(
    allowance: Allowance,
    spellings: list[dict[str, int]],
    typed: tuple[LabelValue | None, LabelValue | None],
) -> tuple[LabelValue, LabelValue]:
    """Each class's commonest spelling. One too rare to name follows from the positive value."""
    counts = np.array([count for own in spellings for count in own.values()], int)
    (common,) = allowance.release_common([counts])
    negative, positive = (
        # Ties go by the spelling, since the order of the cells follows the rows.
        json.loads(max(zip(noisy, own, strict=True))[1]) if noisy.any() else None
        for noisy, own in zip(np.split(common, [len(spellings[0])]), spellings, strict=True)
    )
    if negative is None:
        negative = typed[0]
    if positive is None and typed[1] is not None:
        positive = str(typed[1]) if isinstance(negative, str) else typed[1]
    if positive is None:
        positive = 1 if negative is None else _opposite(negative)
    return _opposite(positive) if negative is None else negative, positive


def _opposite(value: LabelValue) -> LabelValue:
    if not isinstance(value, str):
        return type(value)(not value) if value in (0, 1) else unnamed_negative(value)
    if (opposite := _OPPOSITES.get(value.lower())) is None:
        return unnamed_negative(value)
    if value.isupper():
        return opposite.upper()
    return opposite.title() if value.istitle() else opposite


def _columns(allowance: Allowance, table: PrivateTable, rows: np.ndarray) -> tuple[Column, ...]:
    declared = table.declared
    undeclared = [column for column in declared.columns if isinstance(column, Undeclared)]
    share = 1 - _MARK_SHARE
    tallies = allowance.release([table.tally(column.name, rows) for column in undeclared], share)
    std = allowance.std(len(undeclared), share)
    found = {
        column.name: as_feature(column.name, kind_of(column, tally, std))
        for column, tally in zip(undeclared, tallies, strict=True)
    }
    chosen = (found[c.name] if isinstance(c, Undeclared) else c for c in declared.columns)
    columns = tuple(column for column in chosen if column is not None)
    _confirm_mark(allowance, table.mark_support(columns, rows), _MARK_SHARE if undeclared else 1.0)
    return columns


def _confirm_mark(allowance: Allowance, support: int | None, share: float) -> None:
    """A few rows may not decide what all the others' numbers mean."""
    if support is not None:
        ((noisy,),) = allowance.release([np.array([support])], share)
        require(
            noisy > 4 * allowance.std(share=share),
            "Some numbers could have either decimal mark, and too few others show it to settle "
            "that privately. Give --decimal . or --decimal ,",
        )
