"""A real MinIO on loopback, and a gateway that stands between bivy and a bucket."""

from s3lab.gateway import DROP, Gateway, Reply, Request
from s3lab.minio import PROGRAM, Minio

__all__ = ["DROP", "PROGRAM", "Gateway", "Minio", "Reply", "Request"]
