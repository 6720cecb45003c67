"""The failures that datakit explains to its user."""

from os import PathLike
from typing import ClassVar


class DatakitError(Exception):
    """A failure with a cause, a remedy and, where there is one, the file at fault."""

    exit_code: ClassVar[int]

    # `remedy` has a default only so that errors survive pickling between processes.
    def __init__(
        self, cause: str, *, remedy: str = "", file: str | PathLike[str] | None = None
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.file = None if file is None else str(file)

    def __str__(self) -> str:
        problem = f"{self.file}: {self.cause}" if self.file else self.cause
        return f"{problem}\n{self.remedy}".rstrip()


class InputError(DatakitError):
    """The input or the usage is wrong."""

    exit_code = 2


class Unreachable(DatakitError):
    """A store or a cluster did not serve. It says nothing about the data, so no run goes on."""

    exit_code = 2


class NewerFormat(InputError):
    """A later release of datakit wrote the file."""


class CheckFailed(DatakitError):
    """The input is readable, and fails a check."""

    exit_code = 1
