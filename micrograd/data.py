"""Reading training data, and refusing what cannot be trained on."""

from typing import Any

import numpy as np

from micrograd.engine import Value
from micrograd.ieee import is_real, real


def read(name: str, data: Any) -> Any:
    """`data` as a float64 array with one or more rows, all of them finite."""
    try:
        array = np.asarray(data)
    except ValueError:
        shapes = [np.shape(np.asarray(row, object)) for row in data]
        row = next((i for i, shape in enumerate(shapes) if shape != shapes[0]), None)
        if row is None:
            raise
        raise ValueError(
            f"row {row} of {name} has shape {shapes[row]}, but row 0 has {shapes[0]}"
        ) from None
    if array.ndim == 0:
        raise ValueError(f"{name} must be a list or array of rows, got {data!r:.60}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    if array.dtype.kind not in "biuf":
        cells = np.asarray(data, object)  # as one text cell makes NumPy turn all into text
        for index, cell in np.ndenumerate(cells):
            if not isinstance(cell, Value) and not is_real(cell):
                raise ValueError(f"row {index[0]} of {name} holds {cell!r:.60}, which is no number")
        numbers = [cell.data if isinstance(cell, Value) else real(cell) for cell in cells.flat]
        array = np.reshape(numbers, cells.shape)
    array = array.astype(float)
    if np.ma.is_masked(data):
        array[np.ma.getmaskarray(data)] = np.nan
    for bad in np.argwhere(~np.isfinite(array))[:1]:
        raise ValueError(f"row {bad[0]} of {name} holds {array[*bad]}; the data must be finite")
    return array
