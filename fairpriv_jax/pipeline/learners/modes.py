"""Tells a user's flax module whether it is training, by flax's usual conventions."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import flax.linen as nn

_IN_TRAINING = {"train": True, "training": True, "is_training": True, "deterministic": False}


@contextmanager
def in_mode(module: nn.Module, *, training: bool) -> Iterator[dict[str, Any]]:
    """Gives the flags to call the module with.

    Inside, a layer with a `deterministic` field is so in prediction. In training it is random,
    unless the module says otherwise.
    """

    def switched(call: Callable, args: tuple, kwargs: dict, context: Any) -> Any:
        layer = context.module
        if context.method_name != "__call__" or not hasattr(layer, "deterministic"):
            return call(*args, **kwargs)
        given = inspect.signature(call).bind(*args, **kwargs)
        if given.arguments.get("deterministic") is not None:
            given.arguments["deterministic"] |= not training
        elif layer.deterministic is None or not training:
            object.__setattr__(layer, "deterministic", not training)  # on this call's own copy
        return call(*given.args, **given.kwargs)

    taken = inspect.signature(module.__call__).parameters
    with nn.intercept_methods(switched):
        yield {name: value == training for name, value in _IN_TRAINING.items() if name in taken}
