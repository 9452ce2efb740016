"""MNIST as the Chernoff paper's task: four digits, in the first two principal components."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fairpriv_jax.data.builtin.download import Published

_ROLES = {0: ("P", 0), 2: ("P", 1), 3: ("Q", 0), 7: ("Q", 1)}


def read_digits(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """All images, as 28 by 28 floats from 0 to 1, and their digits."""

    def joined(name: str, header: int) -> np.ndarray:
        paths = [folder / f"{part}-{name}-ubyte.gz" for part in ("train", "t10k")]
        return np.concatenate(
            [np.frombuffer(pa.input_stream(p).read(), np.uint8)[header:] for p in paths]
        )

    digits = joined("labels-idx1", 8)
    return joined("images-idx3", 16).reshape(len(digits), 28, 28) / np.float32(255), digits


def prepare(folder: Path) -> pd.DataFrame:
    images, digits = read_digits(folder)
    pixels = images.reshape(len(digits), -1)
    pixels -= pixels.mean(0)
    axes = np.linalg.eigh((pixels.T @ pixels).astype(float))[1][:, :-3:-1]
    axes *= np.sign(axes.sum(0))
    used = np.isin(digits, list(_ROLES))
    roles = pd.DataFrame([_ROLES[digit] for digit in digits[used]], columns=["group", "label"])
    return pd.DataFrame(pixels[used] @ axes, columns=["pc1", "pc2"]).round(5).join(roles)


MNIST = Published(
    terms="MNIST is by Yann LeCun, Corinna Cortes and Christopher Burges, from NIST's samples; "
    "credit them when you use it.",
    url="https://ossci-datasets.s3.amazonaws.com/mnist",
    files={
        "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",  # noqa: E501
        "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",  # noqa: E501
        "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",  # noqa: E501
        "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",  # noqa: E501
    },
    prepare=prepare,
    across_rows="MNIST's principal components come from all images, and no ε covers them.",
)
