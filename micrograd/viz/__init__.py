"""Pictures of backpropagation: a drawing, an interactive page, and the chain rule written out.

`graph.Graph` holds the numbers and names that all three show. `view.View` folds it to a size that
can be drawn. None of them changes a `.grad`.
"""

lazy from micrograd.viz.dot import draw_dot
lazy from micrograd.viz.explanation import explain
lazy from micrograd.viz.explorer import explore

__all__ = ["draw_dot", "explain", "explore"]
