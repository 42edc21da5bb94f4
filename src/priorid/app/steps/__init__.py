"""The five steps. Each has a ``draw(page)``."""
