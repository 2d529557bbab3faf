apiVersion: v2
name: cache
description: A preset stands in while resources are empty
version: 7.1.0
