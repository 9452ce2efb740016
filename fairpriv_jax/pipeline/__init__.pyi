from .auditing import audit
from .presets import PRESETS, PaperModel, evaluate_paper_models

__all__ = ["PRESETS", "PaperModel", "audit", "evaluate_paper_models"]
