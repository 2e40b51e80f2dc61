"""An EKS cluster for tests: the AWS lab in front of a real Kubernetes control plane."""
