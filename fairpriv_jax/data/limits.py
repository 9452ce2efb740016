"""The largest tables that are accepted."""

from fairpriv_jax.errors import require

FEWEST_ROWS = 100
MOST_ROWS = 10_000_000
MOST_COLUMNS = 2_000
MOST_CELLS = 250_000_000
MOST_NAMES = 100_000  # in one categorical column
MOST_GROUPS = 100


def check_size(rows: int, columns: int) -> None:
    """`rows` may be a count so far."""
    require(
        columns <= MOST_COLUMNS,
        f"The table has {columns:,} columns; the limit is {MOST_COLUMNS:,}. Remove some.",
    )
    require(rows <= MOST_ROWS, f"The table is past the limit of {MOST_ROWS:,} rows. Use a sample.")
    require(
        rows * columns <= MOST_CELLS,
        f"The table is past the limit of {MOST_CELLS:,} cells. Use fewer rows or columns.",
    )
