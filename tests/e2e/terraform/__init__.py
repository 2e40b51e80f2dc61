"""The terraform provider, with real OpenTofu and Terraform against the AWS lab."""
