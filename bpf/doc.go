// Package bpf holds the eBPF programs that see OOM kills: their C source, the
// compiled objects and the generated loader. Building snug needs no clang;
// regenerating needs clang and libbpf's headers.
package bpf

//go:generate go run github.com/cilium/ebpf/cmd/bpf2go -go-package bpf -target amd64,arm64 -tags linux -type event -type level -output-stem oom OOM oom.c -- -Wall -Werror
