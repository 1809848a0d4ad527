"""TensorRT's loggers. They get the errors that its API reports by returning None or False."""

import enum
import sys


class ILogger:
    class Severity(enum.IntEnum):
        INTERNAL_ERROR = 0
        ERROR = 1
        WARNING = 2
        INFO = 3
        VERBOSE = 4

    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = Severity

    def log(self, severity: Severity, msg: str) -> None:
        raise NotImplementedError("a subclass of ILogger defines log(severity, msg)")


class Logger(ILogger):
    def __init__(self, min_severity: ILogger.Severity = ILogger.Severity.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: ILogger.Severity, msg: str) -> None:
        if severity <= self.min_severity:
            print(f"[TRT] [{self.Severity(severity).name[0]}] {msg}", file=sys.stderr)

    def __enter__(self) -> "Logger":
        return self

    def __exit__(self, *_: object) -> None:
        """Nothing is held."""
