# Creates, tests and destroys in three jobs, which share only a bucket. See docs/ci.md.
# Set BIVY_STATE, BIVY_DOWNLOAD_URL and AWS_ROLE_ARN in the project's CI/CD variables.
include:
  - {project: your-group/bivy, ref: v0.2.0, file: packaging/gitlab/bivy.yml}

stages: [create, test, destroy]

variables:
  BIVY_NAMESPACE: ci-$CI_PIPELINE_ID
  AWS_REGION: us-west-2
  AWS_WEB_IDENTITY_TOKEN_FILE: /tmp/aws-token

default:
  image: debian:12
  id_tokens:
    AWS_ID_TOKEN:
      aud: sts.amazonaws.com
  before_script:
    - apt-get update && apt-get install -y curl
    - !reference [.bivy-install, before_script]
    - echo "$AWS_ID_TOKEN" > "$AWS_WEB_IDENTITY_TOKEN_FILE"

create:
  stage: create
  script:
    - bivy create -f eks.yaml --ttl 3h

test:
  stage: test
  script:
    - bivy exec cluster -- ./test.sh

destroy:
  stage: destroy
  when: always
  script:
    - bivy destroy --all --ignore-not-found
