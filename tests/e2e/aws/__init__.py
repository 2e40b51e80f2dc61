"""The real binary against the AWS lab, judged by what the lab holds and what it was sent."""
