"""A real Kubernetes for tests: a control plane on loopback and, if asked for, a node."""

from kubelab.api import Api, ApiError, Object, condition, eventually
from kubelab.lab import TOOLS, Lab

__all__ = ["TOOLS", "Api", "ApiError", "Lab", "Object", "condition", "eventually"]
