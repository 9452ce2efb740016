"""What the pipeline can train: the additive scorecard, or a flax network."""
