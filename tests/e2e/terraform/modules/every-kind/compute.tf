resource "aws_instance" "main" {
  ami                    = local.image
  instance_type          = "t3.micro"
  subnet_id              = aws_subnet.main[0].id
  vpc_security_group_ids = [aws_security_group.main.id]
}

resource "aws_launch_template" "main" {
  name          = var.name
  image_id      = local.image
  instance_type = "t3.micro"
}

resource "aws_autoscaling_group" "main" {
  name                      = var.name
  min_size                  = 1
  max_size                  = 1
  vpc_zone_identifier       = [aws_subnet.main[0].id]
  wait_for_capacity_timeout = "0"
  force_delete              = true

  launch_template {
    id      = aws_launch_template.main.id
    version = "$Latest"
  }
}

resource "aws_ebs_volume" "main" {
  availability_zone = local.zones[0]
  size              = 1
}

resource "aws_ebs_snapshot" "main" {
  volume_id = aws_ebs_volume.main.id
}

resource "aws_ami" "main" {
  name                = var.name
  virtualization_type = "hvm"
  root_device_name    = "/dev/xvda"

  ebs_block_device {
    device_name = "/dev/xvda"
    snapshot_id = aws_ebs_snapshot.main.id
  }
}

resource "aws_s3_object" "code" {
  bucket = aws_s3_bucket.main.id
  key    = "code.zip"
  # An archive with no files.
  content_base64 = "UEsFBgAAAAAAAAAAAAAAAAAAAAAAAA=="
}

resource "aws_lambda_function" "main" {
  function_name = var.name
  role          = aws_iam_role.main.arn
  runtime       = "python3.12"
  handler       = "main.handle"
  s3_bucket     = aws_s3_object.code.bucket
  s3_key        = aws_s3_object.code.key
}

resource "aws_cloudformation_stack" "main" {
  name = var.name
  template_body = jsonencode({
    Resources = {
      Topic = { Type = "AWS::SNS::Topic", Properties = { TopicName = "${var.name}-stack" } }
    }
  })
}
