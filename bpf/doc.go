// Package bpf holds the eBPF programs that see OOM kills and tell runtimes: their C source, the compiled objects and
// the generated loaders. Building snug needs no clang. After a change, run `go generate ./bpf`, which needs clang,
// llvm-strip and libbpf's headers, and `make guests`, which loads the programs on other kernels.
package bpf

//go:generate go run github.com/cilium/ebpf/cmd/bpf2go -go-package bpf -target amd64,arm64 -tags linux -type event -type level -output-stem oom OOM oom.c -- -Wall -Werror
//go:generate go run github.com/cilium/ebpf/cmd/bpf2go -go-package bpf -target amd64,arm64 -tags linux -output-stem runtimes Runtimes runtimes.c -- -Wall -Werror
