apiVersion: v2
name: pipeline
description: A key for each component
version: 2.0.0
