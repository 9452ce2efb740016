"""The parts of `search`: its domain, its two kinds of trial, and its record on disk."""
