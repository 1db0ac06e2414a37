"""Saved models: an explicit, versioned format, and its migrations."""
