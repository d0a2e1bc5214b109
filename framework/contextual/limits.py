"""Limits on the size of a contextual problem, and the parameter types that enforce them."""

from typing import Annotated

from annotated_types import Interval

MAX_ARMS = 10_000
MAX_FEATURES = 4096
MAX_GROUPS = 10_000
"""The maximum number of discrete contexts."""
MAX_MAGNITUDE = 1e50
"""The maximum absolute value of a feature, mean or reward, so that no product of them overflows."""

ArmCount = Annotated[int, Interval(ge=1, le=MAX_ARMS)]
FeatureCount = Annotated[int, Interval(ge=1, le=MAX_FEATURES)]
SmallDimension = Annotated[int, Interval(ge=1, le=63)]
NonNegativeScale = Annotated[float, Interval(ge=0, le=1e20)]
PositiveScale = Annotated[float, Interval(ge=1e-12, le=1e12)]
