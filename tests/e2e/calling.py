"""Calls libggml through ctypes."""

import ctypes
from ctypes import c_bool, c_size_t, c_void_p


class ContextParams(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool)]


def caller(library):
    def call(name, *arguments, result=c_void_p):
        function = getattr(library, f"ggml_{name}")
        function.restype = result
        value = function(*arguments)
        return c_void_p(value) if result is c_void_p else value

    return call
