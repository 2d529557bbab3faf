apiVersion: v2
name: web
description: One Deployment and an HPA, laid out as helm create does
version: 0.1.0
