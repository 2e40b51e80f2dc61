"""Errors as AWS reports them."""


class AwsError(Exception):
    """Raise it in the strict layer or return it from a hook; it is sent in the service's format."""

    def __init__(self, code: str, message: str = "", status: int = 400) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.status = status


class Violation(AwsError):
    """A refusal that no correct client meets, or a gap in the lab. Either should fail the test."""


def unsupported(what: str) -> Violation:
    # Not moto's bare 404, which a client could take for "already gone".
    return Violation("NotImplementedByLab", what, 501)
