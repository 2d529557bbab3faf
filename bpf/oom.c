//go:build ignore

// Reports each OOM kill with the state of the victim's memory cgroups.
//
// on_mark_victim always sends the event, because by then the kernel has counted
// the kill, and that count lets every source agree on which kill this is. One
// of the other programs may run just before it, in the same task, and leave a
// note with what the tracepoint does not see.

#include "memcg.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define NAME_SIZE 192 // fits a pod's slice, a runtime and a container ID in one name

// The kernel prints its OOM report between note and tracepoint, which takes
// seconds on a serial console.
#define NOTE_LIFE_NS (30 * 1000000000ULL)

struct level {
	__u64 usage_pages;
	__u64 limit_pages;
	__u64 kills;
	__u64 shortages; // times that this cgroup's own limit could not be kept
	__u8 ran_short;  // only if the event has saw_shortage
	__u8 kills_group;
	__u8 name[NAME_SIZE];
};

struct event {
	__u64 monotonic_ns;
	__u32 saw_shortage;
	__u32 depth;
	__u8 process[COMM_SIZE];
	struct level levels[LEVELS]; // the victim's cgroup first
};

struct note {
	__u64 monotonic_ns;
	__u64 victim_memcg;
	__u64 short_memcg; // 0 when the node ran out
	__u64 saw_shortage;
	__u8 process[COMM_SIZE];
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 256 << 10);
} events SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, __u64); // the task that hit the shortage
	__type(value, struct note);
} notes SEC(".maps");

// Whether a program that leaves notes is attached. If not, the tracepoint's
// first argument must be the victim.
volatile const __u8 use_notes;

// Keeps the type in BTF for bpf2go.
const struct event *unused_event __attribute__((unused));

static __always_inline void identify(struct note *note, struct task_struct *victim)
{
	note->victim_memcg = memcg_of(victim);
	BPF_CORE_READ_STR_INTO(&note->process, victim, comm);
}

static __always_inline int leave_note(struct task_struct *victim, struct oom_control *oc)
{
	__u64 task = bpf_get_current_pid_tgid();
	struct note note = {.monotonic_ns = bpf_ktime_get_ns()};
	identify(&note, victim);
	if (oc) {
		note.short_memcg = (__u64)BPF_CORE_READ(oc, memcg);
		note.saw_shortage = 1;
	}
	bpf_map_update_elem(&notes, &task, &note, BPF_ANY);
	return 0;
}

SEC("fentry/oom_kill_process")
int on_kill_fentry(__u64 *args)
{
	struct oom_control *oc = (void *)args[0];
	return leave_note(BPF_CORE_READ(oc, chosen), oc);
}

SEC("kprobe/oom_kill_process")
int on_kill_kprobe(__u64 *registers)
{
	struct oom_control *oc = (void *)registers[FIRST_ARGUMENT];
	return leave_note(BPF_CORE_READ(oc, chosen), oc);
}

// Where mark_victim gives only a PID, the SIGKILL just before it gives the task.
SEC("raw_tp/signal_generate")
int on_signal(__u64 *args)
{
	if ((int)args[0] != SIGKILL || args[1] != SEND_SIG_PRIV)
		return 0;
	return leave_note((void *)args[2], 0);
}

static __always_inline void describe(struct level *level, struct mem_cgroup *memcg)
{
	level->usage_pages = word(&memcg->memory.usage, 0);
	level->limit_pages = BPF_CORE_READ(memcg, memory.max);
	level->kills = word(&memcg->memory_events, bpf_core_enum_value(enum memcg_memory_event, MEMCG_OOM_KILL));
	level->shortages = word(&memcg->memory_events_local, bpf_core_enum_value(enum memcg_memory_event, MEMCG_OOM));
	level->kills_group = BPF_CORE_READ(memcg, oom_group);
	bpf_probe_read_kernel_str(level->name, sizeof(level->name), BPF_CORE_READ(memcg, css.cgroup, kn, name));
}

SEC("raw_tp/mark_victim")
int on_mark_victim(__u64 *args)
{
	struct note note = {.monotonic_ns = bpf_ktime_get_ns()};

	if (use_notes) {
		// With no note this is a task that was already exiting, or a
		// further member of a group that is killed as one.
		__u64 task = bpf_get_current_pid_tgid();
		struct note *left = bpf_map_lookup_elem(&notes, &task);
		if (!left || note.monotonic_ns - left->monotonic_ns > NOTE_LIFE_NS)
			return 0;
		note = *left;
		bpf_map_delete_elem(&notes, &task);
	} else {
		identify(&note, (void *)args[0]);
	}

	// When the ring is full, the cgroup's kill counter still tells.
	struct event *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
	if (!event)
		return 0;
	event->monotonic_ns = note.monotonic_ns;
	event->saw_shortage = note.saw_shortage;
	event->depth = 0;
	__builtin_memcpy(event->process, note.process, sizeof(event->process));

	struct mem_cgroup *memcg = (void *)note.victim_memcg;
	for (int i = 0; i < LEVELS; i++) {
		if (!memcg)
			break;
		describe(&event->levels[i], memcg);
		event->levels[i].ran_short = (__u64)memcg == note.short_memcg;
		event->depth = i + 1;
		memcg = (void *)BPF_CORE_READ(memcg, css.parent);
	}
	bpf_ringbuf_submit(event, 0);
	return 0;
}
