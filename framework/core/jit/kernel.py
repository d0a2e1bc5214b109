"""Kernels: loops written once, compiled if all their components are compiled, and interpreted otherwise."""

from collections.abc import Callable
from functools import update_wrapper

from framework.core.component import Component


class Kernel[**P, R]:
    """Decorator for the outermost function of a loop. The plain functions that it calls are compiled with it.

    Kernels do not allocate: the Python caller allocates their arrays, and keeps each call under a second so that
    Ctrl-C is handled promptly. One kernel calls another through its `__wrapped__` function.
    """

    __wrapped__: Callable[P, R]

    def __init__(self, function: Callable[P, R]) -> None:
        update_wrapper(self, function)

    def __call__(self, *args: P.args, **keywords: P.kwargs) -> R:
        return self.bind(*args)(*args, **keywords)

    def bind(self, *args: object) -> Callable[P, R]:
        """Return the function to call with arguments of the types of `args`, compiling it now if necessary."""
        if not all(arg.is_compiled for arg in args if isinstance(arg, Component)):
            return self.__wrapped__
        from framework.core.jit.compiler import specialize_kernel

        return specialize_kernel(self.__wrapped__, args)
