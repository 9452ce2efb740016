"""The largest tables that are accepted."""

from fairpriv_jax.errors import require

FEWEST_ROWS = 100
MOST_ROWS = 10_000_000
MOST_COLUMNS = 2_000
MOST_CELLS = 250_000_000
MOST_BYTES = 8_000_000_000  # uncompressed; 32 a cell, which fits numbers at full precision
MOST_ROW_BYTES = 4_000_000
MOST_NAMES = 100_000  # in one categorical column
MOST_GROUPS = 100
MOST_ROWS_EACH = 256  # of one person, in training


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


def check_bytes(size: int) -> None:
    """`size` is uncompressed, and may be a count so far."""
    require(
        size <= MOST_BYTES,
        f"The table is past the limit of {MOST_BYTES:,} bytes, uncompressed. Use fewer rows or "
        "columns.",
    )


def check_row_bytes(size: float) -> None:
    require(
        size <= MOST_ROW_BYTES,
        f"A row is past the limit of {MOST_ROW_BYTES:,} bytes. Shorten or remove its longest cell.",
    )
