apiVersion: v2
name: karpenter
description: The shape of Karpenter's chart, for the stand-in. Its image does not exist.
version: 1.0.0
