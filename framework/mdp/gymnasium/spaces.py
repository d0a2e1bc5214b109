"""Indices for the elements of Gymnasium's discrete spaces, however they are nested."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from framework.core.errors import ConfigError

if TYPE_CHECKING:
    from gymnasium import Space

type Element = Any
"""An element of a space: an int, an array, or a tuple or dict of elements."""


class SpaceIndex:
    """A bijection between a space and `range(size)`, with the last coordinate varying fastest."""

    def __init__(self, space: Space, role: str) -> None:
        from gymnasium import spaces

        self.space, self.role = space, role
        self.start: int | None = None
        self.keys: list[str] = []
        self.children: list[SpaceIndex] = []
        if isinstance(space, spaces.Discrete):
            self.start, self.size = int(space.start), int(space.n)
            return
        if isinstance(space, spaces.MultiDiscrete):
            subspaces: list[Space] = [
                spaces.Discrete(size, start=start)
                for size, start in zip(space.nvec.ravel().tolist(), space.start.ravel().tolist(), strict=True)
            ]
        elif isinstance(space, spaces.MultiBinary):
            subspaces = [spaces.Discrete(2)] * math.prod(space.shape)
        elif isinstance(space, spaces.Dict):
            self.keys, subspaces = list(space.spaces), list(space.spaces.values())
        elif isinstance(space, spaces.Tuple):
            subspaces = list(space.spaces)
        else:
            raise ConfigError(
                "id",
                f"its {role}s include a {type(space).__name__}, and only discrete spaces are supported: "
                "Discrete, MultiDiscrete, MultiBinary, and Tuple or Dict of those.",
            )
        self.children = [SpaceIndex(subspace, role) for subspace in subspaces]
        self.size = math.prod(child.size for child in self.children)

    def find_index(self, element: Element) -> int | None:
        """Return the index of `element`, or None if the space does not contain it."""
        try:
            if self.start is not None:
                index = int(element) - self.start
                return index if 0 <= index < self.size and index + self.start == element else None
            if self.keys:
                element = [element[key] for key in self.keys]
            elif self.space.shape:
                element = np.ravel(element).tolist()
            index = 0
            for child, coordinate in zip(self.children, element, strict=True):
                if (child_index := child.find_index(coordinate)) is None:
                    return None
                index = index * child.size + child_index
        except TypeError, ValueError, LookupError, OverflowError:
            return None
        return index

    def get_index(self, element: Element) -> int:
        if (index := self.find_index(element)) is None:
            raise ConfigError("env.id", f"the {self.role} {element!r} is not in its space, {self.space}.")
        return index

    def get_element(self, index: int, is_hashable: bool = False) -> Element:
        """Return the element at `index`. With `is_hashable`, arrays and dicts become tuples of their values."""
        if self.start is not None:
            return self.start + index
        coordinates: list[Element] = []
        for child in reversed(self.children):
            index, child_index = divmod(index, child.size)
            coordinates.insert(0, child.get_element(child_index, is_hashable))
        if self.keys and not is_hashable:
            return dict(zip(self.keys, coordinates, strict=True))
        if self.space.shape and not is_hashable:
            return np.array(coordinates, self.space.dtype).reshape(self.space.shape)
        return tuple(coordinates)
