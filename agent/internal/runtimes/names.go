package runtimes

import "github.com/snug-dev/snug/pkg/report"

// runtimeNames are of executables and threads, cut to the kernel's 15 bytes. Threads give away a runtime that was
// renamed, is embedded, or is built into the program.
var runtimeNames = map[report.Runtime][]string{
	report.Runtime_RUNTIME_JVM: {
		"java",
		"VM Thread", "VM Periodic Tas", // HotSpot
		"Signal Reporter", // OpenJ9
		"ference Handler", // GraalVM's native images, which keep the end of a name
	},
	// Deno and Bun size their heaps from the limit too.
	report.Runtime_RUNTIME_NODEJS: {"node", "nodejs", "V8Worker", "node-V8Worker", "deno", "bun"},
	report.Runtime_RUNTIME_DOTNET: {"dotnet", ".NET Finalizer", ".NET SigHandler", ".NET TP Worker", ".NET ThreadPool"},
}

// helper is bpf/runtimes.c's HELPER.
const helper = uint8(report.Runtime_RUNTIME_DOTNET) + 1

// helperNames are executables that start a container's program or wait for its time, and so say nothing of what it is.
var helperNames = []string{
	"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh", "busybox", "toybox", "coreutils",
	"runc", "crun", "tini", "tini-static", "docker-init", "dumb-init", "catatonit", "su", "sudo", "runuser",
	"s6-svscan", "s6-supervise", "runsv", "runsvdir", "cron", "crond", "supercronic",
	"sleep", "timeout", "flock", "inotifywait", "cat", "tail", "tee", "grep", "xargs",
	"nc", "nc.openbsd", "nc.traditional", "ncat", "curl", "wget", "ping", "nslookup", "kubectl",
	"pg_isready", "psql", "mysql", "mysqladmin", "mariadb", "mariadb-admin", "redis-cli", "dockerize", "wait4x", "wait-for-port",
}
