"""The lowering of each ATen op to linalg. Importing a module registers its rules."""

from tilecore._backend.rules import (
    attention,
    contractions,
    elementwise,
    indexing,
    reductions,
    shapes,
)

__all__ = ["attention", "contractions", "elementwise", "indexing", "reductions", "shapes"]
