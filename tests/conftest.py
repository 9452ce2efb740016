import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def people():
    """A table in which income and job predict approval, and group b earns more."""
    generator = np.random.default_rng(0)
    rows = 12_000
    group = generator.choice(["a", "b"], rows)
    job = generator.choice(["clerk", "nurse", "pilot"], rows)
    skill = generator.normal(size=rows) + 0.8 * (group == "b")
    approved = 2 * skill + 1.5 * (job == "pilot") + generator.logistic(size=rows) > 1.5
    return pd.DataFrame(
        {
            "income": np.round(30_000 * np.exp(skill / 2)),
            "age": generator.integers(18, 70, rows),
            "job": job,
            "team": group,
            "approved": np.where(approved, "yes", "no"),
        }
    )


@pytest.fixture(scope="session")
def roles():
    return {"label": "approved", "positive": "yes", "group": "team"}
