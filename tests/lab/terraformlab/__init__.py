"""Real OpenTofu and Terraform with real providers, set up to reach only the AWS lab."""

from terraformlab.lab import LAB, PROGRAMS, installed, variables
from terraformlab.program import Program

__all__ = ["LAB", "PROGRAMS", "Program", "installed", "variables"]
