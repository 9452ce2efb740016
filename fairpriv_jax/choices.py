"""Named choices that the command line must know before JAX is imported."""

from typing import Literal

Metric = Literal["parity", "impact", "opportunity", "odds"]
"""What a gap measures. Each gap is 0 when the groups are treated alike, and at most 1.

parity       the highest group's rate of positive decisions minus the lowest's
impact       one minus the disparate impact, which is the lowest of those rates over the highest
opportunity  the highest true-positive rate minus the lowest
odds         the larger of that gap and the one in false-positive rates
"""

Rate = Literal["tpr", "fpr"]
Strategy = Literal["ehvi", "random", "grid"]
