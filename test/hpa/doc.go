// Package hpa proves the joint advice on the real HorizontalPodAutoscaler controller.
package hpa
