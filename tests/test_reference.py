"""Every exported name says what it takes and gives, and has an example that runs."""

import doctest
import inspect
import re
import sys
from enum import Enum
from typing import Protocol, is_typeddict

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import fairpriv_jax

TOP = {name: getattr(fairpriv_jax, name) for name in fairpriv_jax.__all__}
PACKAGES = {name: value for name, value in TOP.items() if inspect.ismodule(value)}
EXPORTS = {name: value for name, value in TOP.items() if name not in PACKAGES} | {
    f"{prefix}.{name}": getattr(package, name)
    for prefix, package in PACKAGES.items()
    for name in package.__all__
}
SCOPE = {"np": np, "jax": jax, "jnp": jnp, "optax": optax, "fairpriv_jax": fairpriv_jax} | PACKAGES


def is_documentable(value):
    """A constant or a type alias cannot carry a docstring."""
    return inspect.isclass(value) or inspect.isroutine(inspect.unwrap(value))


def parameters(value):
    if is_typeddict(value):
        return set(value.__annotations__)
    is_class = inspect.isclass(value)
    if is_class and (Protocol in value.__bases__ or issubclass(value, Exception | Enum)):
        return set()
    inherited = {"parent", "name"} if is_class and issubclass(value, nn.Module) else set()
    return {name for name in inspect.signature(value).parameters if name[0] != "_"} - inherited


def omissions(value):
    text = inspect.cleandoc(value.__doc__ or "")
    sections = dict(re.findall(r"^(\w+):\n((?:(?: .*)?(?:\n|\Z))*)", text, flags=re.M))
    listed = sections.get("Args", "") + sections.get("Attributes", "")
    described = set(re.findall(r"^    \**(\w+): +\S", listed, flags=re.M))
    missing = sorted(parameters(value) - described)
    if not inspect.isclass(value):
        missing += [f"no such argument as {name}" for name in sorted(described - parameters(value))]
        gives_nothing = inspect.signature(value).return_annotation in (None, "None")
        if not gives_nothing and not sections.get("Returns", "").strip():
            missing.append("Returns")
    if ">>>" not in sections.get("Example", ""):
        missing.append("Example")
    return missing


each_export = pytest.mark.parametrize("name", [n for n, v in EXPORTS.items() if is_documentable(v)])


@each_export
def test_an_export_describes_its_arguments_and_result_and_has_an_example(name):
    assert omissions(EXPORTS[name]) == []


@pytest.mark.slow
@each_export
def test_an_exports_examples_run(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    value, report = EXPORTS[name], []
    module = sys.modules[value.__module__]
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    for test in doctest.DocTestFinder().find(value, name, module, SCOPE | vars(module)):
        runner.run(test, out=report.append)
    assert not runner.failures, "".join(report)


def test_each_kind_of_omission_is_found():
    def halved(x, *, twice=False):
        """Halves.

        Args:
            x: A number.
            often: Gone.
        """

    assert omissions(halved) == ["twice", "no such argument as often", "Returns", "Example"]
    assert {"train", "privacy.fit", "pipeline.audit", "networks.MLP"} <= EXPORTS.keys()
