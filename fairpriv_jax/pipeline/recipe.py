"""Which fairness stages a model is trained with."""

from fairpriv_jax.core import pytree
from fairpriv_jax.fairness import Limit, Rule, Stage, Transform


@pytree
class Recipe:
    """With no stage `after` it, training itself meets `limit`, and the model is group-blind."""

    limit: Limit
    before: tuple[Stage[Transform], ...]
    after: Stage[Rule] | None

    @property
    def group_blind(self) -> bool:
        return self.after is None

    @property
    def reads_rows(self) -> bool:
        return any(stage.reads_rows for stage in (*self.before, self.after) if stage is not None)
