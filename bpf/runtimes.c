//go:build ignore

// Notes what each container's processes are, by the names of their executables
// and threads. It reads no command line, environment or memory of theirs.
//
// scan is attached to nothing. The agent runs it, and it walks the kernel's list
// of processes, which unlike /proc or a task iterator holds those of every PID
// namespace, asleep or not. on_exit sees what came and went between two scans.

#include "memcg.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define ANCESTORS 32
#define THREADS 1024 // of each process; a runtime's own are among the first
#define BATCH 256    // a scan reaches BATCH * BATCH processes

// What kubectl exec or a probe started counts only once it is this old.
#define VISIT_NS (60 * 1000000000ULL)

#define TASK_OF(entry, list) ((struct task_struct *)((__u64)(entry) - bpf_core_field_offset(struct task_struct, list)))

// The first four are those of report.Runtime.
enum kind { OTHER, JVM, NODEJS, DOTNET, HELPER };

struct name {
	__u8 text[COMM_SIZE];
};

struct container {
	__u64 serial;  // from the agent, in the order of watching
	__u64 scan;    // the last one to find a process, and the source of the next two
	__u32 first;   // the oldest process
	__u32 program; // the oldest that is the first or descends from it, and is no helper
	__u8 runtimes[HELPER];
	__u8 saw_exit;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, __u64); // the memory cgroup's ID
	__type(value, struct container);
} containers SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 128);
	__type(key, struct name); // of an executable or a thread
	__type(value, __u8);      // a kind
} names SEC(".maps");

// The state of a scan. The agent runs one at a time.
static __u64 scans, from_serial;
static struct list_head *cursor, *end;

static __always_inline struct container *container_of_task(struct task_struct *task)
{
	struct cgroup_subsys_state *css = (void *)memcg_of(task);
	for (int i = 0; i < LEVELS && css; i++) {
		__u64 id = BPF_CORE_READ(css, cgroup, kn, id);
		struct container *container = bpf_map_lookup_elem(&containers, &id);
		if (container)
			return container;
		css = BPF_CORE_READ(css, parent);
	}
	return 0;
}

// Global functions, such as the next few, are verified once each, so loops that
// call them can nest. Older kernels let them take only numbers.

__noinline int kind_of_name(__u64 text)
{
	struct name name = {};
	if (bpf_probe_read_kernel_str(&name, sizeof(name), (void *)text) < 0)
		return HELPER; // as with the executable of a process that has ended
	__u8 *kind = bpf_map_lookup_elem(&names, &name);
	return kind ? *kind : OTHER;
}

__noinline int runtime_of_thread(__u64 thread)
{
	int kind = kind_of_name((__u64)&((struct task_struct *)thread)->comm);
	return kind == HELPER ? OTHER : kind;
}

__noinline int runtime_of_threads(__u64 process)
{
	struct signal_struct *signal = BPF_CORE_READ((struct task_struct *)process, signal);
	struct list_head *head = &signal->thread_head, *entry = head;
	for (int i = 0; i < THREADS; i++) {
		entry = BPF_CORE_READ(entry, next);
		if (!entry || entry == head)
			break;
		int runtime = runtime_of_thread((__u64)TASK_OF(entry, thread_node));
		if (runtime != OTHER)
			return runtime;
	}
	return OTHER;
}

// What a runtime starts for kubectl exec or a probe is not the first process's child.
__noinline int descends_from(__u64 process, __u32 first)
{
	struct task_struct *task = (void *)process;
	for (int i = 0; i < ANCESTORS; i++) {
		__u32 tgid = BPF_CORE_READ(task, tgid);
		if (tgid == first || !tgid)
			return tgid == first;
		task = BPF_CORE_READ(task, real_parent);
	}
	return 0;
}

// Before version 24, Node.js names no thread, and its executable may have any name.
// But it ignores SIGXFSZ, as Python does too, and catches SIGSEGV for WebAssembly,
// yet not SIGBUS, as whatever reports crashes does.
static __always_inline int has_signals_of_nodejs(struct task_struct *task)
{
	struct sighand_struct *s = BPF_CORE_READ(task, sighand);
	return BPF_CORE_READ(task, signal, nr_threads) >= 4 &&
	       (__u64)BPF_CORE_READ(s, action[SIGXFSZ - 1].sa.sa_handler) == SIG_IGN &&
	       (__u64)BPF_CORE_READ(s, action[SIGSEGV - 1].sa.sa_handler) > SIG_IGN &&
	       (__u64)BPF_CORE_READ(s, action[SIGBUS - 1].sa.sa_handler) == SIG_DFL;
}

// The container's own daemon can look like a visitor, where another process adopts orphans.
static __always_inline int has_stayed(struct task_struct *task)
{
	return bpf_ktime_get_ns() - BPF_CORE_READ(task, group_leader, start_time) > VISIT_NS;
}

static __always_inline void note_runtime(struct container *container, __u64 kind)
{
	if (kind == JVM)
		container->runtimes[JVM] = 1;
	else if (kind == NODEJS)
		container->runtimes[NODEJS] = 1;
	else if (kind == DOTNET)
		container->runtimes[DOTNET] = 1;
}

static __always_inline void examine(struct task_struct *process)
{
	struct container *container = container_of_task(process);
	if (!container || container->serial < from_serial)
		return;
	__u32 tgid = BPF_CORE_READ(process, tgid);
	if (container->scan != scans) {
		container->scan = scans;
		container->first = tgid;
		container->program = 0;
	}
	int own = descends_from((__u64)process, container->first);
	if (!own && !has_stayed(process))
		return;

	int executable = kind_of_name((__u64)BPF_CORE_READ(process, mm, exe_file, f_path.dentry, d_name.name));
	if (own && executable != HELPER && !container->program)
		container->program = tgid;
	note_runtime(container, executable);
	note_runtime(container, has_signals_of_nodejs(process) ? NODEJS : OTHER);
	note_runtime(container, runtime_of_threads((__u64)process));
}

__noinline int scan_next(void)
{
	struct list_head *entry = cursor;
	cursor = entry = BPF_CORE_READ(entry, next);
	if (entry == end)
		return 1;
	examine(TASK_OF(entry, tasks));
	return 0;
}

__noinline int scan_batch(void)
{
	for (int i = 0; i < BATCH; i++)
		if (scan_next())
			return 1;
	return 0;
}

// The argument is the first serial to look at. It returns whether it got to the list's end.
// The kernel runs it under RCU, which keeps the lists whole.
SEC("raw_tp")
int scan(__u64 *args)
{
	// The list starts at the idle task, which is everyone's ancestor and its own parent.
	struct task_struct *idle = (void *)bpf_get_current_task();
	for (int i = 0; i < ANCESTORS; i++)
		idle = BPF_CORE_READ(idle, real_parent);
	cursor = end = &idle->tasks;
	from_serial = args[0];
	scans++;
	for (int i = 0; i < BATCH; i++)
		if (scan_batch())
			return 1;
	return 0;
}

// By now the thread may have let go of its executable.
SEC("raw_tp/sched_process_exit")
int on_exit(__u64 *args)
{
	struct task_struct *thread = (void *)args[0];
	struct container *container = container_of_task(thread);
	if (!container)
		return 0;
	container->saw_exit = 1;
	int runtime = has_signals_of_nodejs(thread) ? NODEJS : runtime_of_thread((__u64)thread);
	if (runtime != OTHER && (!container->first || descends_from((__u64)thread, container->first) || has_stayed(thread)))
		note_runtime(container, runtime);
	return 0;
}
