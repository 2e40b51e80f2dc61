# One object of every kind that bivy removes by its mark, with contents. The baseline module in
# tests/bench/rig has the cluster, its node group and the NAT gateway.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "name" {
  type    = string
  default = "every-kind"
}

variable "slow_kinds" {
  description = "Whether to make the queue and the database, for which the provider waits minutes."
  type        = bool
  default     = true
}

data "aws_availability_zones" "available" {}

data "aws_ssm_parameter" "image" {
  name = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"
}

locals {
  zones = slice(data.aws_availability_zones.available.names, 0, 2)
  image = data.aws_ssm_parameter.image.insecure_value
}

output "bucket" {
  value = aws_s3_bucket.main.bucket
}

output "password" {
  value     = aws_secretsmanager_secret_version.main.secret_string
  sensitive = true
}
