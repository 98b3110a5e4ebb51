"""The library's failures as exceptions. Each has the library's message."""


class Error(Exception):
    """The base of all of Pumice's exceptions."""


class ArgumentError(Error, ValueError):
    """A value is wrong."""


class ContextFullError(ArgumentError):
    """The tokens or prompts do not fit."""


class CompileError(ArgumentError):
    """A kernel's source is wrong."""


class FileError(Error, OSError):
    """A file is missing, damaged or foreign, or could not be downloaded."""


class UnsupportedError(Error):
    """The input is valid, but Pumice or the device cannot run it."""


class DeviceError(Error, RuntimeError):
    """The device is absent or was lost, or its driver failed."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the device is out of memory."""


class NumericError(Error, ArithmeticError):
    """A result is not finite."""
