"""DWO about a model with a state of its own, on that model's signals and not on measured ones."""
