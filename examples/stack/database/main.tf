# A small PostgreSQL server in the given subnets. Nothing here knows of bivy.

terraform {
  required_providers {
    aws    = { source = "hashicorp/aws", version = "~> 6.0" }
    random = { source = "hashicorp/random", version = "~> 3.0" }
  }
}

variable "name" {
  type = string
}

variable "subnet_ids" {
  type = list(string)
}

data "aws_subnet" "first" {
  id = var.subnet_ids[0]
}

data "aws_vpc" "main" {
  id = data.aws_subnet.first.vpc_id
}

resource "random_password" "main" {
  length  = 24
  special = false
}

resource "aws_security_group" "main" {
  name   = var.name
  vpc_id = data.aws_vpc.main.id

  ingress {
    protocol    = "tcp"
    from_port   = 5432
    to_port     = 5432
    cidr_blocks = [data.aws_vpc.main.cidr_block]
  }
}

resource "aws_db_subnet_group" "main" {
  name       = var.name
  subnet_ids = var.subnet_ids
}

resource "aws_db_instance" "main" {
  identifier              = var.name
  engine                  = "postgres"
  instance_class          = "db.t4g.micro"
  allocated_storage       = 20
  username                = "tests"
  password                = random_password.main.result
  db_subnet_group_name    = aws_db_subnet_group.main.name
  vpc_security_group_ids  = [aws_security_group.main.id]
  backup_retention_period = 0
  skip_final_snapshot     = true
}

output "address" {
  value = aws_db_instance.main.address
}

output "password" {
  value     = random_password.main.result
  sensitive = true
}
