resource "aws_s3_bucket" "main" {
  bucket        = var.name
  force_destroy = true
}

resource "aws_s3_bucket_versioning" "main" {
  bucket = aws_s3_bucket.main.id

  versioning_configuration {
    status = "Enabled"
  }
}

resource "aws_ecr_repository" "main" {
  name         = var.name
  force_delete = true
}

resource "aws_sqs_queue" "main" {
  count = var.slow_kinds ? 1 : 0

  name = var.name
}

resource "aws_sns_topic" "main" {
  name = var.name
}

resource "aws_sns_topic_subscription" "main" {
  count = var.slow_kinds ? 1 : 0

  topic_arn = aws_sns_topic.main.arn
  protocol  = "sqs"
  endpoint  = aws_sqs_queue.main[0].arn
}

resource "aws_dynamodb_table" "main" {
  name         = var.name
  billing_mode = "PAY_PER_REQUEST"
  hash_key     = "id"

  attribute {
    name = "id"
    type = "S"
  }
}

resource "aws_dynamodb_table_item" "main" {
  table_name = aws_dynamodb_table.main.name
  hash_key   = "id"
  item       = jsonencode({ id = { S = "first" } })
}

resource "aws_cloudwatch_log_group" "main" {
  name = "/${var.name}"
}

resource "aws_cloudwatch_log_stream" "main" {
  name           = "first"
  log_group_name = aws_cloudwatch_log_group.main.name
}

resource "aws_efs_file_system" "main" {}

resource "aws_efs_mount_target" "main" {
  file_system_id  = aws_efs_file_system.main.id
  subnet_id       = aws_subnet.main[0].id
  security_groups = [aws_security_group.main.id]
}

resource "aws_db_subnet_group" "main" {
  name       = var.name
  subnet_ids = aws_subnet.main[*].id
}

resource "aws_db_instance" "main" {
  count = var.slow_kinds ? 1 : 0

  identifier           = var.name
  engine               = "postgres"
  instance_class       = "db.t3.micro"
  allocated_storage    = 20
  username             = "tester"
  password             = "not-a-real-password"
  db_subnet_group_name = aws_db_subnet_group.main.name
  skip_final_snapshot  = true
}

resource "aws_secretsmanager_secret" "main" {
  name                    = var.name
  recovery_window_in_days = 0
}

resource "aws_secretsmanager_secret_version" "main" {
  secret_id     = aws_secretsmanager_secret.main.id
  secret_string = "not-a-real-secret"
}

resource "aws_ssm_parameter" "main" {
  name  = "/${var.name}/setting"
  type  = "String"
  value = "on"
}

resource "aws_kms_key" "main" {
  deletion_window_in_days = 7
}

resource "aws_kms_alias" "main" {
  name          = "alias/${var.name}"
  target_key_id = aws_kms_key.main.key_id
}
