apiVersion: v2
name: library
version: 1.2.0
