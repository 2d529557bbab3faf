apiVersion: v2
name: common
version: 1.2.0
type: library
