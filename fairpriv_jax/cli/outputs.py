"""Refuses an --out file that would replace something of value."""

import re
from collections.abc import Iterable
from pathlib import Path

from fairpriv_jax.errors import require
from fairpriv_jax.files import real_path

_PREDICTIONS_HEADER = re.compile(rb"prediction(,probability)?(,reason_\d+)*\r?\n")


def check_output(out: Path, inputs: Iterable[str | Path | None]) -> None:
    """`out` must be an ordinary file, and none of the `inputs` under any name."""
    out_file = real_path(out)  # what is written, even where `out` leads through a missing folder
    require(not out_file.is_dir(), f"--out {out} is a folder; give a file name.")
    if not (out.exists() or out_file.exists()):
        return
    require(out_file.is_file(), f"--out {out} is not an ordinary file; give a file name.")
    for source in filter(None, inputs):
        require(
            not (Path(source).exists() and out_file.samefile(source)),
            f"--out {out} would replace the input {source}; choose another --out.",
        )


def check_predictions_output(out: Path, model: Path, rows: str, *, overwrite: bool) -> None:
    """`model` is the model file, its folder, or the folder of the whole run."""
    from fairpriv_jax.model.saved import find_model  # it loads NumPy

    file, out_file = find_model(model), real_path(out)
    check_output(out, [rows, file])
    for folder in file.parent, real_path(file.parent), real_path(file).parent:
        require(
            folder.name != "release" or not out_file.is_relative_to(real_path(folder)),
            f"Predictions are not private, so they cannot go in {folder}; choose another --out.",
        )
    if out_file.exists() and not overwrite:
        with out_file.open("rb") as earlier:
            header = earlier.readline(2**16)
        require(
            not header or _PREDICTIONS_HEADER.fullmatch(header),
            f"{out} holds something else; choose another --out, or --overwrite.",
        )
